// A counting sort of rows by series. Count() finds each row's series and counts the rows of each,
// LayOut() gives each series an extent in one pair of columns, and Scatter() copies the samples
// there. Rows of the series a, b, a, b end up as a, a, b, b.

#include "arrow/convert/series_table.h"

#include <algorithm>

#include "arrow/convert/sample_reader.h"
#include "base/text.h"
#include "model/series_id.h"

namespace millrace::arrow {
namespace {

// Calls one(row) for each row, or many(row, count) for a stretch of rows that have one series.
template <typename One, typename Many>
void ForEachStretch(std::span<const uint32_t> series, One one, Many many) {
  constexpr size_t kBlock = 8;
  const auto block_is = [&series](size_t row, uint32_t wanted) {
    uint32_t differences = 0;
    for (size_t i = 0; i < kBlock; ++i) differences |= series[row + i] ^ wanted;
    return differences == 0;
  };
  size_t row = 0;
  while (row + kBlock <= series.size()) {
    const uint32_t wanted = series[row];
    if (series[row + kBlock - 1] != wanted || !block_is(row, wanted)) {
      for (const size_t end = row + kBlock; row < end; ++row) one(row);
      continue;
    }
    size_t end = row + kBlock;
    while (end + kBlock <= series.size() && block_is(end, wanted)) end += kBlock;
    while (end < series.size() && series[end] == wanted) ++end;
    many(row, end - row);
    row = end;
  }
  for (; row < series.size(); ++row) one(row);
}

class SeriesTableIterator final : public storage::SeriesIterator {
 public:
  explicit SeriesTableIterator(const SeriesTable& table) : table_(table) {}

  absl::Status Seek(size_t index) override {
    table_.ReadLabels(index, labels_);
    unread_ = table_.samples(index);
    return absl::OkStatus();
  }
  LabelsView labels() const override { return labels_; }
  absl::StatusOr<storage::SampleBatchView> Next() override { return std::exchange(unread_, {}); }
  absl::Status ReadExemplars(std::vector<Exemplar>& out) override {
    out.clear();
    return absl::OkStatus();
  }

 private:
  const SeriesTable& table_;
  std::vector<LabelView> labels_;
  storage::SampleBatchView unread_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<SeriesTable>> SeriesTable::Build(TableLayout layout,
                                                                std::span<const ArrayView> batches,
                                                                HashBits hash_bits) {
  auto table = std::make_unique<SeriesTable>(std::move(layout), hash_bits);
  size_t rows = 0;
  for (const ArrayView& batch : batches) rows += batch.length;
  Buffer<uint32_t> series;
  series.reserve(rows);
  for (const ArrayView& batch : batches) {
    MR_TRY(table->Count(batch, {series.Extend(batch.length), batch.length}));
  }
  MR_TRY(table->LayOut());
  const uint32_t* next = series.data();
  for (const ArrayView& batch : batches) {
    table->Scatter(batch, {std::exchange(next, next + batch.length), batch.length});
  }
  for (const uint32_t one : table->order_) table->OrderByTime(table->extents_[one]);
  return table;
}

// Counts each series' rows in the `end` of its extent, and marks the rows to skip.
absl::Status SeriesTable::Count(const ArrayView& batch, std::span<uint32_t> series) {
  MR_TRY(grouper_.Group(batch, 0, series));
  extents_.resize(grouper_.size());
  Extent* const extents = extents_.data();
  const SampleReader samples(layout_, batch);
  if (samples.all_floats()) {
    ForEachStretch(
        series, [=](size_t row) { ++extents[series[row]].end; },
        [=](size_t row, size_t count) { extents[series[row]].end += count; });
    return absl::OkStatus();
  }
  for (size_t row = 0; row < series.size(); ++row) {
    const SampleReader::RowKind kind = samples.KindAt(row);
    if (kind == SampleReader::RowKind::kBadTime) {
      return absl::InvalidArgumentError(Cat("row ", row + 1, " of a batch: ", kBadTimeCause));
    }
    if (kind == SampleReader::RowKind::kFloat) {
      ++extents[series[row]].end;
    } else {
      series[row] = kNoSeries;
      ++skipped_rows_;
    }
  }
  return absl::OkStatus();
}

// Gives each series an empty extent, with room for its rows.
absl::Status SeriesTable::LayOut() {
  order_.reserve(extents_.size());
  size_t rows = 0;
  for (uint32_t series = 0; series < extents_.size(); ++series) {
    const size_t count = std::exchange(extents_[series], {rows, rows}).end;
    if (count != 0) order_.push_back(series);
    rows += count;
  }
  storage_.resize(2 * rows);
  times_ = reinterpret_cast<Timestamp*>(storage_.data());
  values_ = storage_.data() + rows;
  return grouper_.CheckAndSort(order_);
}

void SeriesTable::Scatter(const ArrayView& batch, std::span<const uint32_t> series) {
  const SampleReader samples(layout_, batch);
  Extent* const extents = extents_.data();
  Timestamp* const times = times_;
  FloatBits* const values = values_;
  if (!samples.all_floats()) {
    for (size_t row = 0; row < series.size(); ++row) {
      if (series[row] == kNoSeries) continue;
      const size_t to = extents[series[row]].end++;
      times[to] = samples.TimeAt(row);
      values[to] = samples.ValueAt(row);
    }
    return;
  }
  // Rows that go one at a time are decoded a block at a time.
  constexpr size_t kBlockRows = 256;
  std::array<Timestamp, kBlockRows> block_times;
  std::array<FloatBits, kBlockRows> block_values;
  size_t block_first = 0;
  size_t block_end = 0;
  ForEachStretch(
      series,
      [&](size_t row) {
        if (row >= block_end) [[unlikely]] {
          block_first = row;
          block_end = std::min(row + kBlockRows, series.size());
          samples.CopyFloats(row, block_end - row, block_times.data(), block_values.data());
        }
        const size_t to = extents[series[row]].end++;
        times[to] = block_times[row - block_first];
        values[to] = block_values[row - block_first];
      },
      [&](size_t row, size_t count) {
        size_t& end = extents[series[row]].end;
        samples.CopyFloats(row, count, times + end, values + end);
        end += count;
      });
}

void SeriesTable::OrderByTime(Extent& extent) {
  const std::span<const Timestamp> times(times_ + extent.first, times_ + extent.end);
  if (std::ranges::adjacent_find(times, std::greater_equal()) == times.end()) return;
  struct Sample {
    Timestamp time;
    FloatBits value;
  };
  std::vector<Sample> samples;
  samples.reserve(times.size());
  for (size_t at = extent.first; at < extent.end; ++at)
    samples.push_back({times_[at], values_[at]});
  std::ranges::stable_sort(samples, {}, &Sample::time);
  extent.end = extent.first;
  for (const Sample& sample : samples) {
    if (extent.end > extent.first && times_[extent.end - 1] == sample.time) --extent.end;
    times_[extent.end] = sample.time;
    values_[extent.end++] = sample.value;
  }
}

storage::SampleBatchView SeriesTable::samples(size_t index) const {
  const auto [first, end] = extents_[order_[index]];
  return {{times_ + first, times_ + end}, {values_ + first, values_ + end}};
}

std::unique_ptr<storage::SeriesIterator> SeriesTable::NewIterator() const {
  return std::make_unique<SeriesTableIterator>(*this);
}

}  // namespace millrace::arrow
