#include "promql/engine/range_input.h"

#include <algorithm>
#include <cstring>

#include "promql/engine/column_kernels.h"
#include "promql/engine/vector_table.h"
#include "storage/lookup.h"

namespace millrace::promql {
namespace {

constexpr size_t kBytesPerSample = 3 * sizeof(Timestamp);

// Storage derives a histogram's reset hint from the previous sample, so select that one too.
TimeRange RangeToSelect(WindowGrid windows) {
  return {windows.span().min - storage::kLongestScrapeIntervalMs, windows.span().max};
}

class StorageReader final : public RangeInputReader {
 public:
  StorageReader(const storage::SeriesSet& series, WindowGrid windows, SelectOptions options,
                WorkerContext& worker)
      : iter_(series.NewIterator()),
        windows_(windows),
        options_(options),
        worker_(worker),
        memory_(worker.evaluation().NewReservation()) {}
  ~StorageReader() override { ReportRead(); }

  absl::Status Read(size_t index, SeriesSamples& out) override {
    MR_TRY(iter_->Seek(index));
    out.Clear();
    out.labels = iter_->labels();
    histogram_bytes_ = 0;
    previous_.reset();
    while (true) {
      MR_ASSIGN(const storage::SampleBatchView batch, iter_->Next());
      if (batch.empty()) break;
      constexpr size_t kWorkOfHistogram = 128;
      MR_TRY(worker_.Progress(batch.values.size() + kWorkOfHistogram * batch.histograms.size()));
      CountRead(batch.size());
      AppendInWindows(batch, out);
      MR_TRY(memory_.GrowTo(out.times.size() * kBytesPerSample + histogram_bytes_));
    }
    out.switches = iter_->replica_switches();
    if (!out.start_times.empty()) out.start_times.resize(out.times.size(), kNoStartTime);
    if (!out.histograms.empty()) out.histograms.resize(out.times.size());
    return absl::OkStatus();
  }

 private:
  // All workers share the query's sample counter, so each adds to it in batches.
  void CountRead(size_t samples) {
    constexpr size_t kSamplesPerReport = 1 << 16;
    unreported_ += samples;
    if (unreported_ >= kSamplesPerReport) ReportRead();
  }
  void ReportRead() {
    QueryProgress* const progress = worker_.evaluation().options().progress;
    if (progress != nullptr) progress->AddSamples(unreported_);
    unreported_ = 0;
  }

  // If the windows are far apart, most samples are in none of them, and are not copied.
  void AppendInWindows(storage::SampleBatchView batch, SeriesSamples& out) {
    const StepGrid& ends = windows_.ends;
    if (ends.step_ms / 4 <= windows_.width_ms) return Append(batch.Within(windows_.span()), out);
    const int64_t ahead = std::max<int64_t>(batch.times.front() - ends.start, 0);
    for (size_t step = ahead / ends.step_ms;
         step < ends.count && ends.at(step) - windows_.width_ms < batch.times.back(); ++step) {
      Append(batch.Within({ends.at(step) - windows_.width_ms + 1, ends.at(step)}), out);
    }
  }

  void Append(const storage::SampleBatchView& batch, SeriesSamples& out) {
    if (batch.empty()) return;
    const bool has_start_times = options_.reads_start_times && !batch.start_times.empty();
    if (batch.histograms.empty() && !has_start_times) {
      const size_t first = out.values.size();
      std::memcpy(out.values.Extend(batch.size()), batch.values.data(), batch.values.size_bytes());
      if (options_.keeps_stale_markers || NextAbsent(out.values, first) == out.values.size()) {
        return out.times.append(batch.times);
      }
      out.values.resize(first);
    }
    for (size_t i = 0; i < batch.size(); ++i) {
      const bool is_float = batch.histograms.empty();
      const bool is_stale = (is_float ? batch.values[i] : batch.histograms[i].sum) == kStaleMarker;
      if (is_stale && !options_.keeps_stale_markers) continue;
      if (has_start_times) {
        out.start_times.resize(out.times.size(), kNoStartTime);
        out.start_times.push_back(batch.start_times[i]);
      }
      if (!is_float && !is_stale) {
        out.histograms.resize(out.times.size());
        out.histograms.push_back(Share(Convert(batch.histograms[i])));
        histogram_bytes_ += sizeof(HistogramPtr) + MemoryBytes(*out.histograms.back());
      }
      out.times.push_back(batch.times[i]);
      out.values.push_back(is_float ? FromBits(batch.values[i]) : kAbsent);
    }
  }

  FloatHistogram Convert(const Histogram& stored) {
    FloatHistogram full = ToFloatHistogram(stored);
    if (!options_.skips_buckets) return full;
    FloatHistogram totals = {
        .reset_hint = full.reset_hint, .schema = full.schema, .count = full.count, .sum = full.sum};
    if (full.reset_hint == ResetHint::kUnknown && previous_) {
      totals.reset_hint =
          IsHistogramReset(*previous_, full) ? ResetHint::kReset : ResetHint::kNoReset;
    }
    previous_ = std::move(full);
    return totals;
  }

  const std::unique_ptr<storage::SeriesIterator> iter_;
  const WindowGrid windows_;
  const SelectOptions options_;
  WorkerContext& worker_;
  MemoryReservation memory_;
  size_t histogram_bytes_ = 0;
  size_t unreported_ = 0;
  std::optional<FloatHistogram> previous_;
};

class StorageInput final : public RangeInput {
 public:
  StorageInput(Evaluation& evaluation, Selector selector,
               std::unique_ptr<storage::SeriesSet> series, WindowGrid windows,
               SelectOptions options)
      : evaluation_(evaluation),
        selector_(std::move(selector)),
        series_(std::move(series)),
        windows_(windows),
        options_(options) {}

  size_t size() const override { return series_->size(); }

  size_t work_per_row() const override {
    constexpr int64_t kUsualScrapeMs = 30 * kSecondMs;
    return (windows_.span().max - windows_.span().min) / kUsualScrapeMs;
  }

  absl::StatusOr<bool> IsDistinctWithoutMetadata() const override {
    // For a long list, asking the index is quicker than reading the labels.
    constexpr size_t kShortList = 32;
    if (size() > kShortList) {
      MR_ASSIGN(const bool is_uniform, HasUniformMetadata());
      if (is_uniform) return true;
    }
    WorkerContext worker(evaluation_);
    MR_TRY(worker.CheckMemoryLeft(size() * DistinctnessCheck::kBytesPerSeries));
    DistinctnessCheck check(size());
    const std::unique_ptr<storage::SeriesIterator> iter = series_->NewIterator();
    for (size_t i = 0; i < size(); ++i) {
      constexpr size_t kWorkOfLabels = 256;
      MR_TRY(worker.Progress(kWorkOfLabels));
      MR_TRY(iter->Seek(i));
      check.Add(iter->labels());
    }
    return check.AllDistinct(evaluation_);
  }

  std::unique_ptr<RangeInputReader> NewReader(WorkerContext& worker) const override {
    return std::make_unique<StorageReader>(*series_, windows_, options_, worker);
  }

 private:
  // Whether the selector fixes the name, and finds no series with a type or a unit.
  absl::StatusOr<bool> HasUniformMetadata() const {
    const auto name = std::ranges::find_if(selector_, [](const Matcher& matcher) {
      return matcher.name() == kMetricNameLabel && matcher.type() == MatchType::kEqual;
    });
    if (name == selector_.end()) return false;
    for (const std::string_view label : {"__type__", "__unit__"}) {
      const Matcher labelled[] = {*Matcher::Create(MatchType::kNotEqual, label, ""), *name};
      MR_ASSIGN(const auto found, evaluation_.source().Select(labelled, windows_.span(),
                                                              evaluation_.options().context));
      if (found->size() != 0) return false;
    }
    return true;
  }

  Evaluation& evaluation_;
  const Selector selector_;
  const std::unique_ptr<storage::SeriesSet> series_;
  const WindowGrid windows_;
  const SelectOptions options_;
};

class SubqueryReader final : public RangeInputReader {
 public:
  SubqueryReader(const VectorStream& subquery, WorkerContext& worker)
      : grid_(subquery.scope().grid),
        worker_(worker),
        input_(subquery.NewReader(worker)),
        memory_(worker.evaluation().NewReservation()) {}

  absl::Status Read(size_t index, SeriesSamples& out) override {
    MR_TRY(memory_.GrowTo(grid_.count * (sizeof(double) + kBytesPerSample)));
    MR_TRY(input_->Read(index, row_));
    MR_TRY(worker_.Progress(grid_.count));
    const StepColumn& column = row_.column;
    MR_TRY(
        memory_.GrowTo(column.bytes() + column.histogram_bytes() + grid_.count * kBytesPerSample));
    out.Clear();
    out.labels = row_.labels;
    out.drops_name = row_.drops_name;
    const bool has_histograms = column.HasHistograms();
    for (size_t step = 0; step < grid_.count; ++step) {
      if (!column.has(step)) continue;
      out.times.push_back(grid_.at(step));
      out.values.push_back(column.values[step]);
      if (has_histograms) out.histograms.push_back(WithoutCounterHint(column.histograms[step]));
    }
    return absl::OkStatus();
  }

 private:
  // A reset hint refers to the previous sample, which a subquery may have skipped or repeated.
  static HistogramPtr WithoutCounterHint(const HistogramPtr& histogram) {
    if (histogram == nullptr || histogram->reset_hint == ResetHint::kUnknown ||
        histogram->reset_hint == ResetHint::kGauge) {
      return histogram;
    }
    FloatHistogram copy = *histogram;
    copy.reset_hint = ResetHint::kUnknown;
    return Share(std::move(copy));
  }

  const StepGrid grid_;
  WorkerContext& worker_;
  const std::unique_ptr<VectorReader> input_;
  MemoryReservation memory_;
  VectorRow row_;
};

class SubqueryInput final : public RangeInput {
 public:
  explicit SubqueryInput(VectorPtr subquery) : subquery_(std::move(subquery)) {}

  size_t size() const override { return subquery_->size(); }
  size_t work_per_row() const override { return subquery_->work_per_row(); }
  absl::StatusOr<bool> IsDistinctWithoutMetadata() const override {
    return subquery_->IsDistinctWithoutMetadata();
  }
  std::unique_ptr<RangeInputReader> NewReader(WorkerContext& worker) const override {
    return std::make_unique<SubqueryReader>(*subquery_, worker);
  }

 private:
  const VectorPtr subquery_;
};

}  // namespace

void SeriesSamples::Clear() {
  drops_name = false;
  times.clear();
  values.clear();
  start_times.clear();
  histograms.clear();
  switches = {};
}

absl::StatusOr<RangeInputPtr> SelectSamples(Evaluation& evaluation, const Selector& selector,
                                            WindowGrid windows, SelectOptions options) {
  const storage::Queryable& source =
      options.reads_counters ? evaluation.source().AsCounters() : evaluation.source();
  MR_ASSIGN(auto series,
            source.Select(selector, RangeToSelect(windows), evaluation.options().context));
  return std::make_unique<StorageInput>(evaluation, selector, std::move(series), windows, options);
}

RangeInputPtr SubquerySamples(VectorPtr subquery) {
  return std::make_unique<SubqueryInput>(std::move(subquery));
}

}  // namespace millrace::promql
