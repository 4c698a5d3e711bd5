#include "arrow/directory/file_index.h"

#include <algorithm>

#include "arrow/convert/column_plan.h"
#include "base/text.h"

namespace millrace::arrow {
namespace {

using RowKind = SampleReader::RowKind;

class ArrowFileIterator final : public storage::SeriesIterator {
 public:
  ArrowFileIterator(const ArrowFileIndex& index, std::span<const uint32_t> series, TimeRange range)
      : index_(index), series_(series), range_(range) {}

  absl::Status Seek(size_t at) override {
    index_.ReadLabels(series_[at], labels_);
    runs_ = index_.runs(series_[at]);
    const auto first = std::ranges::partition_point(
        runs_, [this](const Run& run) { return TimeAt(run, run.count - 1) < range_.min; });
    runs_ = {first, runs_.end()};
    next_ = 0;
    for (size_t end = runs_.empty() ? 0 : runs_.front().count; next_ < end;) {
      const size_t middle = (next_ + end) / 2;
      if (TimeAt(runs_.front(), middle) < range_.min) {
        next_ = middle + 1;
      } else {
        end = middle;
      }
    }
    return absl::OkStatus();
  }

  LabelsView labels() const override { return labels_; }

  absl::StatusOr<storage::SampleBatchView> Next() override {
    times_.clear();
    values_.clear();
    start_times_.clear();
    const RowKind kind = runs_.empty() ? RowKind::kFloat : KindOf(runs_.front());
    const size_t max_rows = kind == RowKind::kFloat ? kMaxFloats : kMaxHistograms;
    absl::Status read;
    while (read.ok() && !runs_.empty() && times_.size() < max_rows &&
           KindOf(runs_.front()) == kind) {
      read = ReadFromRun(kind, max_rows - times_.size());
    }
    // The samples are copies by now, so they are good if the file has not changed.
    MR_TRY(index_.file().CheckUnchanged());
    MR_TRY(read);
    const size_t histograms = kind == RowKind::kFloat ? 0 : times_.size();
    return storage::SampleBatchView{
        times_, values_, {histograms_.data(), histograms}, start_times_};
  }

  absl::Status ReadExemplars(std::vector<Exemplar>& out) override {
    out.clear();
    return absl::OkStatus();
  }

 private:
  using Run = ArrowFileIndex::Run;

  static constexpr size_t kMaxFloats = 1024;
  static constexpr size_t kMaxHistograms = 64;

  Timestamp TimeAt(const Run& run, size_t i) const {
    return index_.samples(run).TimeAt(run.row(i));
  }
  RowKind KindOf(const Run& run) const { return index_.samples(run).KindAt(run.first); }

  absl::Status ReadFromRun(RowKind kind, size_t max_rows) {
    const Run run = runs_.front();
    const SampleReader& samples = index_.samples(run);
    for (const size_t end = std::min<size_t>(run.count, next_ + max_rows); next_ < end; ++next_) {
      const size_t row = run.row(next_);
      const Timestamp time = samples.TimeAt(row);
      if (time > range_.max) {
        runs_ = {};
        return absl::OkStatus();
      }
      if (kind == RowKind::kFloat) {
        values_.push_back(samples.ValueAt(row));
      } else {
        histograms_.resize(kMaxHistograms);
        samples.ReadHistogram(row, histograms_[times_.size()]);
        MR_TRY(NormalizeHistogram(histograms_[times_.size()]));
      }
      times_.push_back(time);
      if (samples.has_start_times()) start_times_.push_back(samples.StartTimeAt(row));
    }
    if (next_ == run.count) {
      runs_ = runs_.subspan(1);
      next_ = 0;
    }
    return absl::OkStatus();
  }

  const ArrowFileIndex& index_;
  const std::span<const uint32_t> series_;
  const TimeRange range_;
  std::vector<LabelView> labels_;
  std::span<const Run> runs_;  // Those not yet read in full.
  size_t next_ = 0;            // In the first of them.
  Buffer<Timestamp> times_;
  Buffer<FloatBits> values_;
  Buffer<Timestamp> start_times_;
  std::vector<Histogram> histograms_;
};

class ArrowFileSeriesSet final : public storage::SeriesSet {
 public:
  ArrowFileSeriesSet(const ArrowFileIndex& index, std::vector<uint32_t> series, TimeRange range)
      : index_(index), series_(std::move(series)), range_(range) {}

  size_t size() const override { return series_.size(); }
  std::unique_ptr<storage::SeriesIterator> NewIterator() const override {
    return std::make_unique<ArrowFileIterator>(index_, series_, range_);
  }
  bool MayHaveLabel(std::string_view name) const override { return index_.HasLabelColumn(name); }

 private:
  const ArrowFileIndex& index_;
  const std::vector<uint32_t> series_;
  const TimeRange range_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<ArrowFileIndex>> ArrowFileIndex::Build(const MappedFile& file,
                                                                      IpcReader reader,
                                                                      TableLayout layout) {
  MR_ASSIGN(std::optional<IpcBatch> batch, reader.Next());
  while (batch && batch->array.length == 0) {
    MR_ASSIGN(batch, reader.Next());
  }
  if (batch) LeaveOutRowNumbers(reader.schema(), batch->array, layout);
  auto index = std::make_unique<ArrowFileIndex>(file, std::move(layout));
  while (batch) {
    MR_TRY(index->AddBatch(*std::move(batch)));
    MR_ASSIGN(batch, reader.Next());
  }
  MR_TRY(index->Finish());
  return index;
}

absl::Status ArrowFileIndex::Finish() {
  for (uint32_t number = 0; number < series_.size(); ++number) {
    Series& series = series_[number];
    if (series.runs.empty()) continue;
    if (!series.in_order) OrderByTime(series);
    series.runs.shrink_to_fit();
    order_.push_back(number);
    range_.Extend(series.range);
  }
  grouper_.Trim();
  MR_TRY(grouper_.CheckAndSort(order_));
  std::vector<LabelView> labels;
  for (uint32_t place = 0; place < order_.size(); ++place) {
    ReadLabels(order_[place], labels);
    places_by_metric_[LabelValue(labels, kMetricNameLabel)].push_back(place);
  }
  return absl::OkStatus();
}

absl::Status ArrowFileIndex::AddBatch(IpcBatch read) {
  constexpr size_t kSliceRows = 256 << 10;
  const uint32_t number = batches_.size();
  MR_TRY(layout_.InferTimeUnit(read.array));
  IpcBatch& held = batches_.emplace_back(std::make_unique<Batch>(layout_, std::move(read)))->data;
  const ArrayView& batch = held.array;
  Buffer<uint32_t> series;
  for (size_t first = 0; first < batch.length; first += kSliceRows) {
    series.resize(std::min(kSliceRows, batch.length - first));
    MR_TRY(grouper_.Group(batch, first, series));
    series_.resize(grouper_.size());
    for (size_t i = 0; i < series.size(); ++i) {
      if (const absl::Status added = AddRow(number, first + i, series_[series[i]]); !added.ok()) {
        return Annotate(added, Cat("row ", first + i + 1, " of batch ", number + 1));
      }
    }
  }
  held.text_offsets.clear();  // The grouper has its own copy of the labels.
  return absl::OkStatus();
}

absl::Status ArrowFileIndex::AddRow(uint32_t batch, uint32_t row, Series& series) {
  const SampleReader& samples = batches_[batch]->samples;
  const RowKind kind = samples.KindAt(row);
  if (kind == RowKind::kEmpty) return absl::OkStatus();
  if (kind == RowKind::kBadTime) return absl::InvalidArgumentError(ToAbsl(kBadTimeCause));
  if (kind == RowKind::kHistogram) {
    Histogram histogram;
    samples.ReadHistogram(row, histogram);
    MR_TRY(NormalizeHistogram(histogram));
  }
  const Timestamp time = samples.TimeAt(row);
  series.in_order &= series.runs.empty() || time > series.range.max;
  series.range.Extend({time, time});
  Append(batch, row, series.runs);
  return absl::OkStatus();
}

void ArrowFileIndex::Append(uint32_t batch, uint32_t row, std::vector<Run>& runs) const {
  const SampleReader& samples = batches_[batch]->samples;
  if (!runs.empty() && runs.back().batch == batch && row > runs.back().first &&
      samples.KindAt(row) == samples.KindAt(runs.back().first)) {
    Run& run = runs.back();
    if (run.count == 1) run.stride = row - run.first;
    if (run.row(run.count) == row) {
      ++run.count;
      return;
    }
  }
  runs.push_back({batch, row, 0, 1});
}

// Of rows with one time, the last wins.
void ArrowFileIndex::OrderByTime(Series& series) const {
  struct Row {
    Timestamp time;
    uint32_t batch;
    uint32_t row;
  };
  std::vector<Row> rows;
  for (const Run& run : series.runs) {
    for (size_t i = 0; i < run.count; ++i) {
      const auto row = static_cast<uint32_t>(run.row(i));
      rows.push_back({samples(run).TimeAt(row), run.batch, row});
    }
  }
  std::ranges::stable_sort(rows, {}, &Row::time);
  series.runs.clear();
  for (size_t i = 0; i < rows.size(); ++i) {
    const bool replaced = i + 1 < rows.size() && rows[i + 1].time == rows[i].time;
    if (!replaced) Append(rows[i].batch, rows[i].row, series.runs);
  }
}

std::unique_ptr<storage::SeriesSet> ArrowFileIndex::Select(std::span<const Matcher> selector,
                                                           TimeRange range) const {
  std::vector<uint32_t> found;
  std::vector<LabelView> labels;
  for (const auto& [metric, places] : places_by_metric_) {
    if (!MayMatchMetric(selector, metric)) continue;
    for (const uint32_t place : places) {
      if (!series_[order_[place]].range.Overlaps(range)) continue;
      ReadLabels(order_[place], labels);
      if (Matches(selector, labels)) found.push_back(place);
    }
  }
  std::ranges::sort(found);
  for (uint32_t& place : found) place = order_[place];
  return std::make_unique<ArrowFileSeriesSet>(*this, std::move(found), range);
}

std::vector<std::string_view> ArrowFileIndex::Metrics() const {
  std::vector<std::string_view> metrics;
  metrics.reserve(places_by_metric_.size());
  for (const auto& [metric, places] : places_by_metric_) metrics.push_back(metric);
  return metrics;
}

bool MayMatchMetric(std::span<const Matcher> selector, std::string_view metric) {
  return std::ranges::all_of(selector, [metric](const Matcher& matcher) {
    return matcher.name() != kMetricNameLabel || matcher.Matches(metric);
  });
}

}  // namespace millrace::arrow
