#include "arrow/convert/series_grouper.h"

#include <algorithm>
#include <array>
#include <limits>
#include <numeric>

#include <absl/cleanup/cleanup.h>

#include "arrow/convert/cells.h"
#include "arrow/convert/row_match.h"
#include "base/text.h"
#include "model/series_id.h"

namespace millrace::arrow {
namespace {

constexpr ValueCode kNoCode = UINT32_MAX;
constexpr size_t kMinBlockRows = 2;  // Enough to see that a new series' rows are adjacent.
constexpr size_t kMaxBlockRows = RowCache::kRows;
constexpr size_t kMinNotedRepeat = 7;

[[gnu::noinline]] absl::Status BadIndex(const LabelColumn& column, const ArrayView& array,
                                        size_t row) {
  return absl::InvalidArgumentError(
      Cat("column ", Quote(column.name), " has the index ", array.IntegerAt(row, *column.index),
          ", but its dictionary has ", array.children[0].length, " values"));
}

bool SameCodes(const ValueCode* a, const ValueCode* b, size_t count) {
  uint64_t difference = a[count - 1] ^ b[count - 1];
  for (size_t i = 0; i + 1 < count; i += 2) {
    difference |= Load<uint64_t>(reinterpret_cast<const char*>(a + i)) ^
                  Load<uint64_t>(reinterpret_cast<const char*>(b + i));
  }
  return difference == 0;
}

// Gives `count` rows the series of the rows `distance` before them.
void RepeatSeries(uint32_t* series, size_t distance, size_t count) {
  const uint32_t* const pattern = series - distance;
  for (size_t done = 0; done < count;) {
    const size_t step = std::min(distance + done, count - done);
    std::memcpy(series + done, pattern, step * sizeof(uint32_t));
    done += step;
  }
}

void FillSeries(std::span<uint32_t> rows, uint32_t series) {
  constexpr size_t kBlock = 8;  // A fixed count, so that the compiler makes vector code.
  if (rows.size() < kBlock) return std::fill(rows.begin(), rows.end(), series);
  for (size_t at = 0; at + kBlock < rows.size(); at += kBlock)
    std::fill_n(&rows[at], kBlock, series);
  std::fill_n(rows.end() - kBlock, kBlock, series);
}

}  // namespace

SeriesGrouper::SeriesGrouper(const TableLayout& layout, HashBits hash_bits)
    : hash_bits_(hash_bits), hash_(hash_bits) {
  columns_.reserve(layout.labels.size());
  for (const LabelColumn& label : layout.labels) {
    Column& column = columns_.emplace_back(Column{&label, ValueTable(hash_bits)});
    if (label.name == kMetricNameLabel) column.when_absent = column.values.Intern(layout.metric);
    if (label.position) compare_order_.push_back(&column);
  }
}

void SeriesGrouper::Bind(const ArrayView& batch) {
  is_cache_bound_ = false;
  fits_cache_ = true;
  for (Column& column : columns_) {
    if (!column.layout->position) continue;
    column.array = &batch.children[*column.layout->position];
    if (!column.layout->index) continue;
    const ArrayView& dictionary = column.array->children[0];
    if (dictionary.dictionary_version == 0 ||
        dictionary.dictionary_version != column.dictionary_version) {
      column.dictionary_codes.clear();
    }
    column.dictionary_version = dictionary.dictionary_version;
    column.dictionary_codes.resize(dictionary.length, kNoCode);
    fits_cache_ &= dictionary.length <= RowCache::kMaxDictionarySize;
    // Most dictionaries are used in full, and each value makes a series.
    constexpr size_t kMaxExpected = 32 << 10;
    const size_t expected = std::min({dictionary.length, batch.length, kMaxExpected});
    column.values.Reserve(expected);
    index_.Reserve(expected + 1);
  }
}

template <typename Index>
absl::Status SeriesGrouper::ReadDictionaryCodes(Column& column, Rows rows, Codes codes) {
  const LabelColumn& layout = *column.layout;
  const ArrayView& array = *column.array;
  // Indices are read as unsigned, so the negative ones lie past the highest that the type has.
  const bool is_signed = layout.index->kind == ArrowKind::kSigned;
  const uint64_t highest = std::numeric_limits<Index>::max() >> int{is_signed};
  const std::span<ValueCode> known = column.dictionary_codes;
  const char* const indices = array.Address(0, sizeof(Index));
  for (size_t i = 0; i < rows.size(); ++i) {
    if (!array.IsValid(rows[i])) {
      codes[i] = column.when_absent;
      continue;
    }
    const uint64_t index = Load<Index>(indices + rows[i] * sizeof(Index));
    if (index >= known.size() || index > highest) [[unlikely]] {
      return BadIndex(layout, array, rows[i]);
    }
    if (known[index] == kNoCode) {
      const std::string_view text = CellText(layout.type, array.children[0], index, scratch_);
      known[index] = text.empty() ? column.when_absent : column.values.Intern(text);
    }
    codes[i] = known[index];
  }
  return absl::OkStatus();
}

inline absl::Status SeriesGrouper::ReadCodes(Column& column, Rows rows, Codes codes) {
  const LabelColumn& layout = *column.layout;
  if (column.array == nullptr) {
    for (size_t i = 0; i < rows.size(); ++i) codes[i] = column.when_absent;
    return absl::OkStatus();
  }
  switch (layout.index ? layout.index->width : 0) {
    case 1:
      return ReadDictionaryCodes<uint8_t>(column, rows, codes);
    case 2:
      return ReadDictionaryCodes<uint16_t>(column, rows, codes);
    case 4:
      return ReadDictionaryCodes<uint32_t>(column, rows, codes);
    case 8:
      return ReadDictionaryCodes<uint64_t>(column, rows, codes);
    default:
      break;
  }
  for (size_t i = 0; i < rows.size(); ++i) {
    const std::string_view text = CellText(layout.type, *column.array, rows[i], scratch_);
    codes[i] = text.empty() ? column.when_absent : column.values.Intern(text);
  }
  return absl::OkStatus();
}

// Reads the labels of up to kMaxBlockRows rows.
absl::Status SeriesGrouper::Resolve(Rows rows, uint32_t* series) {
  const size_t width = columns_.size();
  block_keys_.resize(rows.size() * width);
  for (size_t i = 0; i < width; ++i) MR_TRY(ReadCodes(columns_[i], rows, {&block_keys_[i], width}));
  const ValueCode* const block_keys = block_keys_.data();
  // Hashing has a loop of its own, so that no probe has to wait for its hash.
  const KeyedHash hash = hash_;
  for (size_t i = 0; i < rows.size(); ++i) {
    series[i] =
        hash({reinterpret_cast<const char*>(block_keys + i * width), width * sizeof(ValueCode)});
  }
  keys_.Room(rows.size() * width);
  ValueCode* const keys = keys_.data();
  uint32_t added = size();
  for (size_t i = 0; i < rows.size(); ++i) {
    const ValueCode* const key = block_keys + i * width;
    const auto is_same = [=](uint32_t item) {
      return SameCodes(keys + (item - 1) * width, key, width);
    };
    series[i] = index_.FindOrAdd(series[i], added + 1, is_same) - 1;
    if (series[i] == added) std::copy_n(key, width, keys + width * added++);
  }
  keys_.resize(added * width);
  last_seen_.resize(added, 0);
  return absl::OkStatus();
}

// `known` has the series of the rows from `first` on that were grouped without the cache.
void SeriesGrouper::BindCache(size_t first, std::span<const uint32_t> known) {
  if (!cache_.has_value()) cache_.emplace(hash_bits_);
  std::vector<RowCache::Column> stored;
  for (Column& column : columns_) {
    if (column.array != nullptr) stored.push_back({column.layout, column.array, &column.values});
  }
  cache_->Bind(stored, size());
  is_cache_bound_ = true;
  // If most were the first of their series, that costs less than a second lookup of each.
  if (known.size() > 2 * size()) return;
  for (size_t at = 0; at + kMaxBlockRows <= known.size(); at += kMaxBlockRows)
    cache_->AddAll(first + at, &known[at]);
}

// For kMaxBlockRows rows.
absl::Status SeriesGrouper::ResolveByCache(size_t first, uint32_t* series) {
  if (cache_->Find(first, series) == 0) return absl::OkStatus();
  std::array<size_t, kMaxBlockRows> rows;
  size_t count = 0;
  for (size_t i = 0; i < kMaxBlockRows; ++i) {
    rows[count] = first + i;
    count += series[i] == kNoSeries ? 1 : 0;
  }
  std::array<uint32_t, kMaxBlockRows> found;
  MR_TRY(Resolve({rows.data(), count}, found.data()));
  for (size_t i = 0; i < count; ++i) {
    series[rows[i] - first] = found[i];
    cache_->Add(rows[i] - first, found[i]);
  }
  return absl::OkStatus();
}

// Finds where runs of equal rows start, from `at` on, and then resolves their first rows together.
// Stops after a run of one row. Returns the place after the last run.
absl::StatusOr<size_t> SeriesGrouper::GroupRuns(size_t first, std::span<uint32_t> series, size_t at,
                                                Buffer<RowRepeat>* repeats) {
  std::array<size_t, kMaxBlockRows + 1> starts;
  std::array<uint32_t, kMaxBlockRows> found;
  const size_t end = first + series.size();
  size_t row = first + at;
  for (bool has_runs = true; has_runs && row < end;) {
    size_t count = 0;
    while (has_runs && row < end && count < kMaxBlockRows) {
      starts[count++] = row;
      const size_t repeated = RepeatedRows(row, row + 1, end - row - 1);
      row += 1 + repeated;
      has_runs = repeated > 0;
    }
    starts[count] = row;
    MR_TRY(Resolve({starts.data(), count}, found.data()));
    for (size_t i = 0; i < count; ++i) {
      const size_t place = starts[i] - first;
      const size_t rows = starts[i + 1] - starts[i];
      FillSeries(series.subspan(place, rows), found[i]);
      last_seen_[found[i]] = rows_seen_ + place + rows;
      if (repeats != nullptr && rows > kMinNotedRepeat)
        repeats->push_back({place + 1, rows - 1, 1});
    }
  }
  return row - first;
}

size_t SeriesGrouper::RepeatedRows(size_t earlier, size_t row, size_t limit) {
  // Comparing a window at a time limits the wasted work when one column matches far beyond the row
  // where another differs.
  constexpr size_t kFirstWindow = 128;
  constexpr size_t kMaxWindow = 8192;
  size_t repeated = 0;
  for (size_t window = kFirstWindow; repeated < limit; window = std::min(window * 4, kMaxWindow)) {
    const size_t tried = std::min(window, limit - repeated);
    size_t same = tried;
    for (const Column*& column : compare_order_) {
      const size_t matching = MatchingRows(column->layout->stored_type(), *column->array,
                                           earlier + repeated, row + repeated, same);
      if (matching < same) std::swap(column, compare_order_.front());
      same = matching;
      if (same == 0) break;
    }
    repeated += same;
    if (same < tried) break;
  }
  return repeated;
}

absl::Status SeriesGrouper::Group(const ArrayView& batch, size_t first, std::span<uint32_t> series,
                                  Buffer<RowRepeat>* repeats) {
  Bind(batch);
  // Counts the rows also after an error, so that no later call takes them for its own.
  const absl::Cleanup count_rows = [&] { rows_seen_ += series.size(); };
  const uint64_t rows_before = rows_seen_;
  // The longer no rows repeat, the more rows are looked up before the next search for a repeat.
  size_t block_rows = kMinBlockRows;
  bool are_series_known = false;
  size_t last_repeat = 0;
  std::array<size_t, kMaxBlockRows> rows;
  for (size_t at = 0; at < series.size();) {
    const std::span<uint32_t> block = series.subspan(at, std::min(block_rows, series.size() - at));
    const size_t series_before = size();
    if (block.size() == kMaxBlockRows && are_series_known && fits_cache_) {
      if (!is_cache_bound_) BindCache(first, series.first(at));
      MR_TRY(ResolveByCache(first + at, block.data()));
    } else {
      std::iota(rows.begin(), rows.begin() + block.size(), first + at);
      MR_TRY(Resolve({rows.data(), block.size()}, block.data()));
    }
    are_series_known = size() - series_before < block.size() / 2;
    // While nothing repeats, the search goes on for two rounds of all series in every eight.
    if ((at - last_repeat) / (2 * size() + kMaxBlockRows) % 4 != 0) {
      at += block.size();
      continue;
    }
    uint64_t* const last_seen = last_seen_.data();
    uint64_t seen = 0;
    for (const uint32_t one : block) seen = std::exchange(last_seen[one], rows_before + ++at);
    block_rows = std::min(block_rows * 2, kMaxBlockRows);
    if (seen <= rows_before) continue;

    const size_t earlier = seen - rows_before;  // Follows an earlier row of the last series.
    const RowRepeat repeat = {at, RepeatedRows(first + earlier, first + at, series.size() - at),
                              at - earlier};
    RepeatSeries(series.data() + at, repeat.distance, repeat.count);
    at += repeat.count;
    if (repeats != nullptr && repeat.count >= kMinNotedRepeat) repeats->push_back(repeat);
    // A short repeat may be chance, unless it continues a run of one series.
    if (repeat.count >= 8 || (repeat.count != 0 && repeat.distance == 1)) {
      block_rows = kMinBlockRows;
      last_repeat = at;
    }
    if (repeat.count != 0 && repeat.distance == 1) {
      MR_ASSIGN(at, GroupRuns(first, series, at, repeats));
      last_repeat = at;
    }
  }
  return absl::OkStatus();
}

size_t SeriesGrouper::bytes() const {
  size_t bytes = keys_.size() * sizeof(ValueCode) + size() * sizeof(uint64_t) + index_.bytes();
  if (cache_.has_value()) bytes += cache_->bytes();
  for (const Column& column : columns_) bytes += column.values.bytes();
  return bytes;
}

void SeriesGrouper::ReadLabels(uint32_t series, std::vector<LabelView>& out) const {
  out.clear();
  ForEachLabel(series, [&out](std::string_view name, std::string_view value) {
    out.push_back({name, value});
  });
}

absl::Status SeriesGrouper::CheckLabels(std::span<const uint32_t> series) const {
  for (size_t i = 0; i < columns_.size(); ++i) {
    const Column& column = columns_[i];
    // The values are stored end to end. If all of that is valid UTF-8, and no value starts inside a
    // character, then each value is valid.
    bool valid = IsValidUtf8(column.values.text());
    for (ValueCode code = 1; code <= column.values.size(); ++code) {
      valid &= (column.values[code][0] & 0xc0) != 0x80;
    }
    if (!valid) {
      return absl::InvalidArgumentError(
          Cat("column ", Quote(column.layout->name), " has invalid UTF-8"));
    }
    if (column.layout->name == kMetricNameLabel && column.when_absent == kAbsentValue &&
        std::ranges::any_of(series, [&](uint32_t one) { return KeyOf(one)[i] == kAbsentValue; })) {
      return absl::InvalidArgumentError("a row has no metric name in column \"__name__\"");
    }
  }
  return absl::OkStatus();
}

// A counting sort by each column's ranks, from the last column to the first.
absl::Status SeriesGrouper::CheckAndSort(std::vector<uint32_t>& series) const {
  MR_TRY(CheckLabels(series));
  std::vector<uint32_t> sorted(series.size());
  std::vector<uint32_t> places(series.size());
  std::vector<uint8_t> has_later_label(size());
  std::vector<uint32_t> starts;
  for (size_t i = columns_.size(); i-- > 0;) {
    if (!columns_[i].layout->position && columns_[i].when_absent != kAbsentValue) {
      std::ranges::fill(has_later_label, 1);  // The metric name of the whole table.
      continue;
    }
    const std::vector<uint32_t> ranks = columns_[i].values.Ranks();
    starts.assign(ranks.size() + 2, 0);
    for (size_t at = 0; at < series.size(); ++at) {
      const ValueCode code = KeyOf(series[at])[i];
      uint8_t& has_later = has_later_label[series[at]];
      // Without this label, a series is compared by its next one, whose name is greater.
      places[at] = code == kAbsentValue && has_later != 0 ? ranks.size() : ranks[code];
      has_later |= static_cast<uint8_t>(code != kAbsentValue);
    }
    if (std::ranges::is_sorted(places)) continue;
    for (const uint32_t place : places) ++starts[place + 1];
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    for (size_t at = 0; at < series.size(); ++at) sorted[starts[places[at]]++] = series[at];
    series.swap(sorted);
  }
  return absl::OkStatus();
}

}  // namespace millrace::arrow
