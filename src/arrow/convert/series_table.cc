// A counting sort of rows by series. Count() finds each row's series and counts the rows of each,
// LayOut() gives each series an extent in one pair of columns, and Scatter() copies the samples
// there. Rows of the series a, b, a, b end up as a, a, b, b.

#include "arrow/convert/series_table.h"

#include <algorithm>

#include "arrow/convert/lanes.h"
#include "base/text.h"
#include "model/series_id.h"

namespace millrace::arrow {
namespace {

// Calls apart(first, end) for the rows between the repeats, and repeated(repeat) for those. A run
// of one series comes with its first row.
template <typename Apart, typename Repeated>
void ForEachStretch(size_t rows, std::span<const RowRepeat> repeats, Apart apart,
                    Repeated repeated) {
  size_t row = 0;
  for (RowRepeat repeat : repeats) {
    if (repeat.distance == 1 && repeat.first > row)
      repeat = {repeat.first - 1, repeat.count + 1, 1};
    if (row < repeat.first) apart(row, repeat.first);
    repeated(repeat);
    row = repeat.first + repeat.count;
  }
  apart(row, rows);
}

// May say false for few times, or for times before 1970. It has no branch for each time.
bool SurelyRise(std::span<const Timestamp> times) {
  if (times.size() < 3) return false;
  const auto faults_at = [times](size_t i) {
    const TwoWords later = LoadTwoWords(&times[i]);
    return later | (later - LoadTwoWords(&times[i - 1]) - 1);
  };
  TwoWords faults = LoadTwoWords(times.data()) | faults_at(times.size() - 2);
  size_t at = 1;
  for (; at + 8 <= times.size(); at += 8)
    faults |= faults_at(at) | faults_at(at + 2) | faults_at(at + 4) | faults_at(at + 6);
  for (; at + 2 <= times.size(); at += 2) faults |= faults_at(at);
  return BitsOfAny(faults) >> 63 == 0;
}

// Copies two neighbouring words from each of an even `count` of rows, to `first` and `second`.
void TransposePair(const char* rows, size_t stride, size_t count, void* first, void* second) {
  for (size_t at = 0; at < count * sizeof(uint64_t); at += sizeof(TwoWords), rows += 2 * stride) {
    const TwoWords a = LoadTwoWords(rows);
    const TwoWords b = LoadTwoWords(rows + stride);
    StoreTwoWords(static_cast<char*>(first) + at, TwoWords{a[0], b[0]});
    StoreTwoWords(static_cast<char*>(second) + at, TwoWords{a[1], b[1]});
  }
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
  std::vector<Buffer<RowRepeat>> repeats(batches.size());
  for (size_t i = 0; i < batches.size(); ++i) {
    const size_t count = batches[i].length;
    MR_TRY(table->Count(batches[i], {series.Extend(count), count}, repeats[i]));
  }
  table->grouper_.Trim();
  MR_TRY(table->LayOut());
  const uint32_t* next = series.data();
  for (size_t i = 0; i < batches.size(); ++i) {
    const size_t count = batches[i].length;
    table->Scatter(batches[i], {std::exchange(next, next + count), count}, repeats[i]);
  }
  for (Extent& extent : table->extents_) table->OrderByTime(extent);
  return table;
}

// Counts each series' rows in the `end` of its extent, and marks the rows to skip.
absl::Status SeriesTable::Count(const ArrayView& batch, std::span<uint32_t> series,
                                Buffer<RowRepeat>& repeats) {
  MR_TRY(grouper_.Group(batch, 0, series, &repeats));
  extents_.resize(grouper_.size());
  Extent* const extents = extents_.data();
  const SampleReader samples(layout_, batch);
  if (samples.all_floats()) {
    const auto count_rows = [=](size_t first, size_t end) {
      for (size_t row = first; row < end; ++row) ++extents[series[row]].end;
    };
    ForEachStretch(series.size(), repeats, count_rows, [=](const RowRepeat& repeat) {
      const size_t rounds = repeat.distance == 1 ? repeat.count : repeat.count / repeat.distance;
      for (size_t i = 0; rounds > 0 && i < repeat.distance; ++i)
        extents[series[repeat.first + i]].end += rounds;
      count_rows(repeat.first + rounds * repeat.distance, repeat.first + repeat.count);
    });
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
  is_in_round_.assign(extents_.size(), 0);
  storage_.resize(2 * rows);
  times_ = reinterpret_cast<Timestamp*>(storage_.data());
  values_ = storage_.data() + rows;
  return grouper_.CheckAndSort(order_);
}

void SeriesTable::Scatter(const ArrayView& batch, std::span<const uint32_t> series,
                          std::span<const RowRepeat> repeats) {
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
  const auto scatter_rows = [&](size_t first, size_t end) {
    ScatterRows(samples, series.data(), first, end);
  };
  ForEachStretch(series.size(), repeats, scatter_rows, [&](const RowRepeat& repeat) {
    if (repeat.distance == 1) {
      size_t& end = extents[series[repeat.first]].end;
      samples.CopyFloats(repeat.first, repeat.count, times + end, values + end);
      end += repeat.count;
    } else if (!ScatterRounds(samples, series.data(), repeat)) {
      scatter_rows(repeat.first, repeat.first + repeat.count);
    }
  });
}

// Columns that need decoding are decoded a block at a time.
void SeriesTable::ScatterRows(const SampleReader& samples, const uint32_t* series, size_t first,
                              size_t end) {
  constexpr size_t kBlockRows = 128;
  std::array<Timestamp, kBlockRows> block_times;
  std::array<FloatBits, kBlockRows> block_values;
  Extent* const extents = extents_.data();
  Timestamp* const times = times_;
  FloatBits* const values = values_;
  for (; first < end; first += kBlockRows) {
    const std::span block(series + first, std::min(kBlockRows, end - first));
    const char* from_times = samples.plain_times(first);
    const char* from_values = samples.plain_values(first);
    if (from_times == nullptr || from_values == nullptr) {
      samples.CopyFloats(first, block.size(), block_times.data(), block_values.data());
      from_times = reinterpret_cast<const char*>(block_times.data());
      from_values = reinterpret_cast<const char*>(block_values.data());
    }
    const auto copy = [=](size_t i, size_t to) {
      times[to] = Load<Timestamp>(from_times + i * sizeof(Timestamp));
      values[to] = Load<FloatBits>(from_values + i * sizeof(FloatBits));
    };
    // The places of some rows are taken first, so that no place waits for a copy's cache miss.
    constexpr size_t kAtOnce = 8;
    size_t i = 0;
    for (; i + kAtOnce <= block.size(); i += kAtOnce) {
      std::array<size_t, kAtOnce> to;
#pragma GCC unroll 8
      for (size_t k = 0; k < kAtOnce; ++k) to[k] = extents[block[i + k]].end++;
#pragma GCC unroll 8
      for (size_t k = 0; k < kAtOnce; ++k) copy(i + k, to[k]);
    }
    for (; i < block.size(); ++i) copy(i, extents[block[i]].end++);
  }
}

// A repeat is rounds of the same series, as scrapes are. This transposes some rounds at a time, so
// that it writes whole cache lines. Returns false, and does nothing, if that would not pay, or if a
// series has two rows in a round, which must keep their order.
bool SeriesTable::ScatterRounds(const SampleReader& samples, const uint32_t* series,
                                const RowRepeat& repeat) {
  constexpr size_t kMinRounds = 4;
  constexpr size_t kRoundsAtOnce = 32;
  const size_t rounds = repeat.count / repeat.distance / 2 * 2;
  const char* const times = samples.plain_times(repeat.first);
  const char* const values = samples.plain_values(repeat.first);
  if (rounds < kMinRounds || times == nullptr || values == nullptr) return false;
  const std::span round(series + repeat.first, repeat.distance);
  bool has_twice = false;
  for (const uint32_t one : round) has_twice |= std::exchange(is_in_round_[one], 1) != 0;
  for (const uint32_t one : round) is_in_round_[one] = 0;
  if (has_twice) return false;

  const size_t stride = round.size() * sizeof(Timestamp);
  for (size_t done = 0; done < rounds; done += kRoundsAtOnce) {
    const size_t count = std::min(kRoundsAtOnce, rounds - done);
    const auto take_room = [&](uint32_t one) { return (extents_[one].end += count) - count; };
    size_t from = done * stride;
    for (size_t i = 0; i + 1 < round.size(); i += 2, from += sizeof(TwoWords)) {
      const size_t first = take_room(round[i]);
      const size_t second = take_room(round[i + 1]);
      TransposePair(times + from, stride, count, times_ + first, times_ + second);
      TransposePair(values + from, stride, count, values_ + first, values_ + second);
    }
    if (round.size() % 2 == 0) continue;
    const size_t last = take_room(round.back());
    for (size_t k = 0; k < count; ++k, from += stride) {
      times_[last + k] = Load<Timestamp>(times + from);
      values_[last + k] = Load<FloatBits>(values + from);
    }
  }
  ScatterRows(samples, series, repeat.first + rounds * round.size(), repeat.first + repeat.count);
  return true;
}

void SeriesTable::OrderByTime(Extent& extent) {
  const std::span<const Timestamp> times(times_ + extent.first, times_ + extent.end);
  if (SurelyRise(times) || std::ranges::adjacent_find(times, std::greater_equal()) == times.end())
    return;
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
