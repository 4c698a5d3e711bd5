#include "arrow/convert/row_cache.h"

#include <algorithm>
#include <bit>

#include "arrow/convert/cells.h"
#include "arrow/convert/lanes.h"
#include "model/series_id.h"

namespace millrace::arrow {
namespace {

constexpr size_t kMaxRowCacheBytes = 4 << 20;
constexpr size_t kCachedEntries = 2048;  // That stay in the second-level cache.
constexpr size_t kMaxShortText = 15;     // The last of its 16 bytes is the size.

// For each size, the bits of two words that a text of that size fills, and two words with the size.
alignas(32) constexpr auto kShortTextShapes = [] {
  std::array<std::array<uint64_t, 4>, kMaxShortText + 1> shapes = {};
  for (size_t size = 0; size <= kMaxShortText; ++size) {
    for (size_t i = 0; i < size; ++i) shapes[size][i / 8] |= uint64_t{0xff} << i % 8 * 8;
    shapes[size][3] = uint64_t{size} << 56;
  }
  return shapes;
}();

// Reads 16 bytes.
void SignShortText(const char* text, size_t size, uint64_t* words) {
  const uint64_t* const shape = kShortTextShapes[size].data();
  StoreTwoWords(words, (LoadTwoWords(text) & LoadTwoWords(shape)) | LoadTwoWords(shape + 2));
}

// All ones in the first word's low half and the second's high byte are the size of no short text,
// whether in the form above or in a view.
[[gnu::noinline]] void SignAnyText(std::string_view text, ValueTable& values, size_t max_short,
                                   uint64_t* words) {
  if (text.size() > max_short) {
    words[0] = uint64_t{values.Intern(text)} << 32 | UINT32_MAX;
    words[1] = UINT64_MAX;
    return;
  }
  std::array<char, 16> padded = {};
  text.copy(padded.data(), text.size());
  SignShortText(padded.data(), text.size(), words);
}

template <typename Offset>
void SignUtf8(const RowCache::Column& column, size_t first, size_t stride, uint64_t* words) {
  const ArrayView& array = *column.array;
  const char* const offsets = array.Address(first, sizeof(Offset));
  const char* const text = array.text;
  const size_t text_end = array.At<Offset>(array.length);
  size_t start = Load<Offset>(offsets);
  // The usual case has a loop with no call, whose variables all stay in registers.
  size_t i = 1;
  if (static_cast<size_t>(array.At<Offset>(first + RowCache::kRows)) + 16 <= text_end) {
#pragma GCC unroll 4
    for (; i <= RowCache::kRows; ++i, words += stride) {
      const size_t end = Load<Offset>(offsets + i * sizeof(Offset));
      if (end - start > kMaxShortText) break;
      SignShortText(text + start, end - start, words);
      start = end;
    }
  }
  for (; i <= RowCache::kRows; ++i, words += stride) {
    const size_t end = Load<Offset>(offsets + i * sizeof(Offset));
    if (end - start <= kMaxShortText && start + 16 <= text_end) [[likely]] {
      SignShortText(text + start, end - start, words);
    } else {
      const size_t size = array.IsValid(first + i - 1) ? end - start : 0;
      SignAnyText({text + start, size}, *column.values, kMaxShortText, words);
    }
    start = end;
  }
}

void SignViews(const RowCache::Column& column, size_t first, size_t stride, uint64_t* words) {
  const ArrayView& array = *column.array;
  for (size_t row = first; row < first + RowCache::kRows; ++row, words += stride) {
    if (!array.IsValid(row)) {
      words[0] = words[1] = 0;
    } else if (array.At<ArrowTextView>(row).size <= ArrowTextView::kMaxInlineBytes) {
      std::memcpy(words, array.Address(row, sizeof(ArrowTextView)), sizeof(ArrowTextView));
    } else {
      SignAnyText(array.Utf8ViewAt(row), *column.values, 0, words);
    }
  }
}

// An index that is out of range becomes `size`, so its row is never known. A null sets the
// bit above those of `size`. A `shift` of zero starts the lane.
template <typename Index>
void PackIndices(const ArrayView& array, size_t first, uint32_t size, int shift,
                 std::array<uint32_t, RowCache::kRows>& lane) {
  const char* const indices = array.Address(first, sizeof(Index));
  const auto before = [&](size_t i) {
    return shift == 0 ? FourWords{} : std::bit_cast<FourWords>(LoadTwoWords(&lane[i]));
  };
  if constexpr (sizeof(Index) <= sizeof(uint32_t)) {
    // An index that is out of range but has no more bits than `size` is not taken for another.
    TwoWords any = {};
    for (size_t at = 0; at < RowCache::kRows * sizeof(Index); at += 2 * sizeof(any))
      any |= LoadTwoWords(indices + at) | LoadTwoWords(indices + at + sizeof(any));
    uint64_t bits = BitsOfAny(any);
    for (size_t half = 32; half >= 8 * sizeof(Index); half /= 2) bits |= bits >> half;
    if (array.validity == nullptr &&
        uint64_t{static_cast<Index>(bits)} >> std::bit_width(size) == 0) {
      for (size_t i = 0; i < RowCache::kRows; i += 4) {
        const auto at = [&](size_t k) { return Load<Index>(indices + (i + k) * sizeof(Index)); };
        const FourWords four = {at(0), at(1), at(2), at(3)};
        StoreTwoWords(&lane[i], std::bit_cast<TwoWords>(before(i) | four << shift));
      }
      return;
    }
  }
  if (shift == 0) lane = {};
  const uint64_t null = uint64_t{1} << std::bit_width(size);
  for (size_t i = 0; i < RowCache::kRows; ++i) {
    const uint64_t index = std::min<uint64_t>(Load<Index>(indices + i * sizeof(Index)), size);
    lane[i] |= static_cast<uint32_t>(array.IsValid(first + i) ? index : null) << shift;
  }
}

// Appends each row's index to its place, as the lowest digit. Returns false if one is out of range.
template <typename Index>
bool AppendDigits(const ArrayView& array, size_t first, uint32_t size, uint32_t digits,
                  uint32_t* __restrict places) {
  const char* const indices = array.Address(first, sizeof(Index));
  using Wide = std::conditional_t<sizeof(Index) == 8, uint64_t, uint32_t>;
  Wide faults = 0;
  if (array.validity == nullptr) {
    for (size_t i = 0; i < RowCache::kRows; ++i) {
      const Wide index = Load<Index>(indices + i * sizeof(Index));
      faults |= index | (Wide{size} - 1 - index);
      places[i] = places[i] * digits + static_cast<uint32_t>(index);
    }
  } else {
    for (size_t i = 0; i < RowCache::kRows; ++i) {
      const Wide index = Load<Index>(indices + i * sizeof(Index));
      const bool is_valid = array.IsValid(first + i);
      faults |= is_valid ? index | (Wide{size} - 1 - index) : 0;
      places[i] = places[i] * digits + (is_valid ? static_cast<uint32_t>(index) : size);
    }
  }
  return faults >> (8 * sizeof(Wide) - 1) == 0;
}

// How many times more slots than rows a table has. Each extra probe is a mispredicted branch, so
// one that fits a cache is kept emptier.
size_t SlotsForEachRow(size_t slots) { return slots <= 4096 ? 8 : 4; }

}  // namespace

void RowCache::Bind(std::span<const Column> columns, size_t series) {
  const std::vector<PackedColumn> before = std::exchange(packed_, {});
  plain_.clear();
  lanes_ = 0;
  int used_bits = 32;
  for (const Column& column : columns) {
    if (!column.layout->index) {
      plain_.push_back(column);
      continue;
    }
    const ArrayView& dictionary = column.array->children[0];
    const auto bits = static_cast<int>(std::bit_width(dictionary.length)) + 1;
    if (used_bits + bits > 32) {
      ++lanes_;
      used_bits = 0;
    }
    const auto digits =
        static_cast<uint32_t>(dictionary.length + (column.array->validity != nullptr ? 1 : 0));
    packed_.push_back(
        {column, dictionary.dictionary_version, dictionary.length, lanes_ - 1, used_bits, digits});
    used_bits += bits;
  }
  words_ = 2 * plain_.size() + (lanes_ + 1) / 2 * 2;
  signatures_.assign(kRows * words_, 0);
  const auto is_same = [this](const PackedColumn& a, const PackedColumn& b) {
    return a.dictionary_version != 0 && a.dictionary_version == b.dictionary_version &&
           a.dictionary_size == b.dictionary_size && (!is_dense() || a.digits == b.digits);
  };
  if (bytes() == 0 || !std::ranges::equal(before, packed_, is_same))
    Clear(series, columns.empty() ? 0 : columns.front().array->length);
}

// Clearing costs no more than a few bytes for each of the batch's rows.
void RowCache::Clear(size_t series, size_t rows) {
  slots_.clear();
  entries_.clear();
  series_.clear();
  dense_.clear();
  size_ = 0;
  const size_t max_places = std::min(4 * rows, kMaxRowCacheBytes / sizeof(uint32_t) - 2);
  size_t places = 1;
  for (const PackedColumn& packed : packed_)
    places = std::min(places * packed.digits, max_places + 1);
  if (plain_.empty() && places <= max_places) return dense_.assign(places + 1, kNoSeries);
  const size_t expected = std::min(series, rows);
  size_t slots = 256;
  while (slots / SlotsForEachRow(slots) < expected && slots * sizeof(Slot) < kMaxRowCacheBytes / 4)
    slots *= 2;
  slots_.assign(slots, {0, kNoSeries});
  if (!is_narrow()) entries_.reserve(std::min(expected * words_, kMaxRowCacheBytes / 8));
}

void RowCache::PackLane(size_t lane, size_t first, std::array<uint32_t, kRows>& out) const {
  for (const PackedColumn& packed : packed_) {
    if (packed.lane != lane) continue;
    const int width = packed.column.layout->index->width;
    const auto pack = width == 1   ? PackIndices<uint8_t>
                      : width == 2 ? PackIndices<uint16_t>
                      : width == 4 ? PackIndices<uint32_t>
                                   : PackIndices<uint64_t>;
    pack(*packed.column.array, first, packed.dictionary_size, packed.shift, out);
  }
}

void RowCache::SignText(const Column& column, size_t first, uint64_t* words) {
  const ArrowType& type = column.layout->type;
  if (type.kind == ArrowKind::kUtf8View) return SignViews(column, first, words_, words);
  if (type.kind != ArrowKind::kUtf8) {
    for (size_t i = 0; i < kRows; ++i) {
      SignAnyText(CellText(type, *column.array, first + i, scratch_), *column.values, kMaxShortText,
                  words + i * words_);
    }
    return;
  }
  (type.width == 4 ? SignUtf8<int32_t> : SignUtf8<int64_t>)(column, first, words_, words);
  for (size_t i = 0; column.array->validity != nullptr && i < kRows; ++i) {
    if (!column.array->IsValid(first + i)) words[i * words_] = words[i * words_ + 1] = 0;
  }
}

void RowCache::SignDense(size_t first) {
  hashes_ = {};
  bool in_range = true;
  for (const PackedColumn& packed : packed_) {
    const int width = packed.column.layout->index->width;
    const auto append = width == 1   ? AppendDigits<uint8_t>
                        : width == 2 ? AppendDigits<uint16_t>
                        : width == 4 ? AppendDigits<uint32_t>
                                     : AppendDigits<uint64_t>;
    in_range &=
        append(*packed.column.array, first, packed.dictionary_size, packed.digits, hashes_.data());
  }
  if (!in_range) hashes_.fill(dense_.size() - 1);
}

void RowCache::Sign(size_t first) {
  if (is_dense()) return SignDense(first);
  if (is_narrow()) {
    PackLane(0, first, hashes_);
    const KeyedHash hash = hash_;
    for (uint32_t& lane : hashes_) lane = hash.Permute(lane);
    return;
  }
  const size_t words = words_;
  uint64_t* const signatures = signatures_.data();
  for (size_t i = 0; i < plain_.size(); ++i) SignText(plain_[i], first, signatures + 2 * i);
  for (size_t lane = 0; lane < lanes_; ++lane) {
    PackLane(lane, first, hashes_);
    for (size_t i = 0; i < kRows; ++i)
      signatures[i * words + 2 * plain_.size() + lane] = hashes_[i];
  }
  const KeyedHash hash = hash_;
  for (size_t i = 0; i < kRows; i += 4) hash.OfFourRows(signatures + i * words, words, &hashes_[i]);
}

// The slot that has the row's signature, or else the free one where it belongs.
template <bool kIsNarrow>
[[gnu::always_inline]] inline RowCache::Slot& RowCache::SlotOf(size_t row) {
  const uint32_t hash = hashes_[row];
  const size_t mask = slots_.size() - 1;
  for (size_t at = hash & mask;; at = (at + 1) & mask) {
    Slot& slot = slots_[at];
    if (slot.item == kNoSeries) return slot;
    if (slot.hash != hash) continue;
    if constexpr (kIsNarrow) return slot;
    const uint64_t* const known = entries_.data() + slot.item * words_;
    const uint64_t* const own = signatures_.data() + row * words_;
    TwoWords differences = {};
    for (size_t i = 0; i < words_; i += 2)
      differences |= LoadTwoWords(known + i) ^ LoadTwoWords(own + i);
    if (BitsOfAny(differences) == 0) return slot;
  }
}

size_t RowCache::Find(size_t first, uint32_t* series) {
  Sign(first);
  if (is_dense()) {
    const uint32_t* const dense = dense_.data();
    for (size_t row = 0; row < kRows; ++row) series[row] = dense[hashes_[row]];
  } else if (is_narrow()) {
    for (size_t row = 0; row < kRows; ++row) series[row] = SlotOf<true>(row).item;
  } else {
    // These loads overlap. In the search, each would wait for the one before.
    const size_t mask = slots_.size() - 1;
    for (size_t row = 0; row < kRows && size_ > kCachedEntries; ++row) {
      const size_t entry = std::min<size_t>(slots_[hashes_[row] & mask].item, size_ - 1);
      __builtin_prefetch(&entries_[entry * words_]);
      __builtin_prefetch(&entries_[entry * words_ + words_ - 1]);
    }
    for (size_t row = 0; row < kRows; ++row) {
      const uint32_t entry = SlotOf<false>(row).item;
      series[row] = entry == kNoSeries ? kNoSeries : series_[entry];
    }
  }
  uint32_t unknown = 0;
  for (size_t row = 0; row < kRows; ++row) unknown += series[row] == kNoSeries ? 1 : 0;
  return unknown;
}

void RowCache::Add(size_t row, uint32_t series) {
  if (is_dense()) {
    if (hashes_[row] + 1 < dense_.size()) dense_[hashes_[row]] = series;
    return;
  }
  if (bytes() >= kMaxRowCacheBytes) return;
  Slot& slot = is_narrow() ? SlotOf<true>(row) : SlotOf<false>(row);
  if (slot.item != kNoSeries) return;
  slot = {hashes_[row], is_narrow() ? series : static_cast<uint32_t>(size_)};
  if (!is_narrow()) {
    entries_.append({signatures_.data() + row * words_, words_});
    series_.push_back(series);
  }
  if (++size_ > slots_.size() / SlotsForEachRow(slots_.size())) Grow();
}

void RowCache::AddAll(size_t first, const uint32_t* series) {
  Sign(first);
  for (size_t row = 0; row < kRows; ++row) Add(row, series[row]);
}

void RowCache::Grow() {
  Buffer<Slot> grown;
  grown.assign(slots_.size() * (slots_.size() <= 4096 ? 4 : 2), {0, kNoSeries});
  const size_t mask = grown.size() - 1;
  for (const Slot& slot : slots_) {
    if (slot.item == kNoSeries) continue;
    size_t at = slot.hash & mask;
    while (grown[at].item != kNoSeries) at = (at + 1) & mask;
    grown[at] = slot;
  }
  slots_.swap(grown);
}

}  // namespace millrace::arrow
