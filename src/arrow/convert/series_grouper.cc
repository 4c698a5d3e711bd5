#include "arrow/convert/series_grouper.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "arrow/convert/cells.h"
#include "arrow/convert/row_match.h"
#include "base/text.h"
#include "model/series_id.h"

namespace millrace::arrow {
namespace {

constexpr ValueCode kNoCode = UINT32_MAX;
constexpr size_t kMinBlockRows = 2;  // Enough to see that a new series' rows are adjacent.
constexpr size_t kMaxBlockRows = 128;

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

}  // namespace

SeriesGrouper::SeriesGrouper(const TableLayout& layout, HashBits hash_bits) : hash_(hash_bits) {
  columns_.reserve(layout.labels.size());
  for (const LabelColumn& label : layout.labels) {
    Column& column = columns_.emplace_back(Column{&label, ValueTable(hash_bits)});
    if (label.name == kMetricNameLabel) column.when_absent = column.values.Intern(layout.metric);
    if (label.position) compare_order_.push_back(&column);
  }
}

void SeriesGrouper::Bind(const ArrayView& batch) {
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
  }
}

template <typename Index>
absl::Status SeriesGrouper::ReadDictionaryCodes(Column& column, size_t first, Codes codes) {
  const LabelColumn& layout = *column.layout;
  const ArrayView& array = *column.array;
  // Indices are read as unsigned, so the negative ones lie past the highest that the type has.
  const bool is_signed = layout.index->kind == ArrowKind::kSigned;
  const uint64_t highest = std::numeric_limits<Index>::max() >> int{is_signed};
  const std::span<ValueCode> known = column.dictionary_codes;
  size_t i = 0;
  // Uses locals: a store of a code might alias any member, which would force a reload.
  if (const char* const indices = array.Address(first, sizeof(Index)); array.validity == nullptr) {
    const uint64_t end = std::min<uint64_t>(known.size(), highest);
    for (; i < codes.rows; ++i) {
      const uint64_t index = Load<Index>(indices + i * sizeof(Index));
      if (index >= end || known[index] == kNoCode) break;
      codes[i] = known[index];
    }
  }
  for (; i < codes.rows; ++i) {
    codes[i] = column.when_absent;
    if (!array.IsValid(first + i)) continue;
    const uint64_t index = array.At<Index>(first + i);
    if (index >= known.size() || index > highest) [[unlikely]] {
      return BadIndex(layout, array, first + i);
    }
    if (known[index] == kNoCode) {
      const std::string_view text = CellText(layout.type, array.children[0], index, scratch_);
      known[index] = text.empty() ? column.when_absent : column.values.Intern(text);
    }
    codes[i] = known[index];
  }
  return absl::OkStatus();
}

// `likely` is the code of the row before.
inline absl::Status SeriesGrouper::ReadCodes(Column& column, size_t first, ValueCode likely,
                                             Codes codes) {
  const LabelColumn& layout = *column.layout;
  if (column.array == nullptr) {
    for (size_t i = 0; i < codes.rows; ++i) codes[i] = column.when_absent;
    return absl::OkStatus();
  }
  switch (layout.index ? layout.index->width : 0) {
    case 1:
      return ReadDictionaryCodes<uint8_t>(column, first, codes);
    case 2:
      return ReadDictionaryCodes<uint16_t>(column, first, codes);
    case 4:
      return ReadDictionaryCodes<uint32_t>(column, first, codes);
    case 8:
      return ReadDictionaryCodes<uint64_t>(column, first, codes);
    default:
      break;
  }
  // If rows come in no order, comparing with the previous row would only mispredict branches.
  const bool may_repeat = codes.rows < kMaxBlockRows;
  for (size_t i = 0; i < codes.rows; ++i) {
    const std::string_view text = CellText(layout.type, *column.array, first + i, scratch_);
    if (text.empty()) {
      likely = column.when_absent;
    } else if (!may_repeat || !SameText(text, column.values[likely])) {
      likely = column.values.Intern(text);
    }
    codes[i] = likely;
  }
  return absl::OkStatus();
}

// Reads each row's labels. `previous` is the series of the row before, or kNoSeries.
absl::Status SeriesGrouper::Resolve(size_t first, uint32_t previous, std::span<uint32_t> series) {
  const size_t width = columns_.size();
  block_keys_.resize(series.size() * width);
  for (size_t i = 0; i < width; ++i) {
    const ValueCode likely = previous == kNoSeries ? kAbsentValue : KeyOf(previous)[i];
    MR_TRY(ReadCodes(columns_[i], first, likely, {&block_keys_[i], width, series.size()}));
  }
  const ValueCode* const block_keys = block_keys_.data();
  const auto hash_of = [hash = hash_, block_keys, width](size_t row) {
    return hash(
        {reinterpret_cast<const char*>(block_keys + row * width), width * sizeof(ValueCode)});
  };
  // Unordered rows are hashed in a separate loop, so that no probe has to wait for its hash.
  const bool may_repeat = series.size() < kMaxBlockRows;
  for (size_t row = 0; !may_repeat && row < series.size(); ++row) series[row] = hash_of(row);
  uint32_t added = size();
  for (size_t row = 0; row < series.size(); ++row) {
    const ValueCode* const key = block_keys + row * width;
    const auto is_of = [&](uint32_t one) {
      return SameCodes(keys_.data() + one * width, key, width);
    };
    if (!may_repeat || previous == kNoSeries || !is_of(previous)) {
      previous = index_.FindOrAdd(may_repeat ? hash_of(row) : series[row], added + 1,
                                  [&](uint32_t item) { return is_of(item - 1); }) -
                 1;
      if (previous == added) {
        keys_.append({key, width});
        last_seen_.push_back(0);
        ++added;
      }
    }
    series[row] = previous;
  }
  return absl::OkStatus();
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

absl::Status SeriesGrouper::Group(const ArrayView& batch, size_t first,
                                  std::span<uint32_t> series) {
  Bind(batch);
  const uint64_t rows_before = std::exchange(rows_seen_, rows_seen_ + series.size());
  // The longer no rows repeat, the more rows are looked up before the next search for a repeat.
  size_t block_rows = kMinBlockRows;
  for (size_t at = 0; at < series.size();) {
    const std::span<uint32_t> block = series.subspan(at, std::min(block_rows, series.size() - at));
    MR_TRY(Resolve(first + at, at == 0 ? kNoSeries : series[at - 1], block));
    uint64_t seen = 0;
    for (const uint32_t one : block) seen = std::exchange(last_seen_[one], rows_before + ++at);
    size_t repeated = 0;
    if (seen > rows_before) {
      const size_t earlier = seen - rows_before;  // Follows an earlier row of the last series.
      repeated = RepeatedRows(first + earlier, first + at, series.size() - at);
      RepeatSeries(series.data() + at, at - earlier, repeated);
    }
    at += repeated;
    // A short repeat may be chance, unless it continues a run of one series.
    const bool paid_off =
        repeated >= 8 || (repeated != 0 && seen + 1 == rows_before + at - repeated);
    block_rows = paid_off ? kMinBlockRows : std::min(block_rows * 2, kMaxBlockRows);
  }
  return absl::OkStatus();
}

size_t SeriesGrouper::bytes() const {
  size_t bytes = keys_.size() * sizeof(ValueCode) + size() * sizeof(uint64_t) + index_.bytes();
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
