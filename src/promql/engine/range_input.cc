#include "promql/engine/range_input.h"

#include <algorithm>

#include "base/buffer_steps.h"
#include "promql/engine/storage_reader.h"
#include "promql/engine/vector_table.h"
#include "storage/lookup.h"

namespace millrace::promql {
namespace {

// Storage derives a histogram's reset hint from the previous sample, so select that one too.
TimeRange RangeToSelect(WindowGrid windows) {
  return {windows.span().min - storage::kLongestScrapeIntervalMs, windows.span().max};
}

class StorageInput final : public RangeInput {
 public:
  StorageInput(Evaluation& evaluation, const Selector& selector,
               std::unique_ptr<storage::SeriesSet> series, WindowGrid windows,
               SelectOptions options)
      : evaluation_(evaluation), series_(std::move(series)), windows_(windows), options_(options) {
    const auto name = std::ranges::find_if(selector, [](const Matcher& matcher) {
      return matcher.name() == kMetricNameLabel && matcher.type() == MatchType::kEqual;
    });
    if (name == selector.end()) return;
    is_known_distinct_ =
        size() < 2 || (!series_->MayHaveLabel("__type__") && !series_->MayHaveLabel("__unit__"));
    if (!is_known_distinct_) name_ = *name;
  }

  size_t size() const override { return series_->size(); }

  size_t work_per_row() const override {
    constexpr int64_t kUsualScrapeMs = 30 * kSecondMs;
    return (windows_.span().max - windows_.span().min) / kUsualScrapeMs;
  }

  absl::StatusOr<bool> IsDistinctWithoutMetadata() const override {
    if (is_known_distinct_) return true;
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
    if (!name_) return false;
    for (const std::string_view label : {"__type__", "__unit__"}) {
      const Matcher labelled[] = {*Matcher::Create(MatchType::kNotEqual, label, ""), *name_};
      MR_ASSIGN(const auto found, evaluation_.source().Select(labelled, windows_.span(),
                                                              evaluation_.options().context));
      if (found->size() != 0) return false;
    }
    return true;
  }

  Evaluation& evaluation_;
  const std::unique_ptr<storage::SeriesSet> series_;
  const WindowGrid windows_;
  const SelectOptions options_;
  bool is_known_distinct_ = false;
  std::optional<Matcher> name_;  // If the selector fixes it, and HasUniformMetadata() may be asked.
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
      out.own_times.push_back(grid_.at(step));
      out.values.push_back(column.values[step]);
      if (has_histograms) out.histograms.push_back(WithoutCounterHint(column.histograms[step]));
    }
    out.times = out.own_times;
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
  times = {};
  own_times.clear();
  is_constant = false;
  times_id = nullptr;
  values.clear();
  start_times.clear();
  histograms.clear();
  switches = {};
  shifts = {};
  hidden.clear();
  more = nullptr;
  read_until = kMaxTime;
}

void SeriesSamples::DropUpTo(Timestamp time) {
  const size_t count = std::ranges::upper_bound(times, time) - times.begin();
  DropFirst(own_times, count);
  times = own_times;
  times_id = nullptr;
  DropFirst(values, count);
  DropFirst(start_times, count);
  DropFirst(hidden, count);
  if (!histograms.empty()) histograms.erase(histograms.begin(), histograms.begin() + count);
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
