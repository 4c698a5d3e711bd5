#include "head/histogram_writer.h"

#include "base/word_varint.h"
#include "model/histogram_packing.h"

namespace millrace::head {
namespace {

// Up to this many observations a cell, listing them is about as short as the dense form, or
// shorter.
constexpr uint64_t kMaxEventsPerCell = 2;
// A sized number takes at most 15 + 63 bits.
constexpr size_t kMaxSizedNumberBytes = 10;

// Size classes rise by one word at first, and later by an eighth or less.
size_t WordsOfClass(unsigned size_class) {
  return size_class < 8 ? size_class : size_t{8 + size_class % 8} << (size_class / 8 - 1);
}

unsigned ClassOfBytes(size_t bytes) {
  const size_t words = (bytes + 7) / 8;
  if (words < 16) return words;
  const unsigned shift = std::bit_width(words) - 4;
  return 8 * shift + ((words - 1) >> shift) + 1;
}

// Returns the number of buckets that the spans at `at` cover.
size_t SkipSpans(const char*& at) {
  size_t buckets = 0;
  for (uint64_t spans = LoadTrustedVarint(at); spans > 0; --spans) {
    LoadTrustedVarint(at);
    buckets += static_cast<uint32_t>(LoadTrustedVarint(at));
  }
  return buckets;
}

template <bool kIsFloat>
const char* ReadCells(const char* at, const char* readable_end, std::span<uint64_t> cells,
                      uint64_t& total, uint64_t& used_bits) {
  uint64_t count = 0;
  uint64_t sum = 0;
  uint64_t bits = 0;
  for (uint64_t& cell : cells) {
    uint64_t change = 0;
    if (readable_end - at < 8 || !LoadShortestVarint(at, change)) [[unlikely]]
      change = LoadTrustedVarint(at);
    cell = count = ChangedCount(kIsFloat, count, change);
    sum += count;
    bits |= count;
  }
  total += sum;
  used_bits |= bits;
  return at;
}

// Short enough that a call of memcmp would cost more.
bool SkipIfEqual(const char*& at, std::string_view bytes) {
  constexpr size_t kShort = 16;
  const char* const from = std::exchange(at, at + bytes.size());
  if (bytes.size() > kShort) return bytes == std::string_view(from, bytes.size());
  char differ = 0;
  for (size_t i = 0; i < bytes.size(); ++i) differ |= from[i] ^ bytes[i];
  return differ == 0;
}

}  // namespace

// Checks no bounds, and stores whole words.
class HistogramWriter::Bits {
 public:
  // Goes on from the low `count` bits of `first`.
  Bits(char* at, uint8_t first, unsigned count)
      : at_(at), word_(first & ((1U << count) - 1)), count_(count) {}

  // `count` is at most 56, and `value` has no higher bit set.
  [[gnu::always_inline]] void Put(uint64_t value, unsigned count) {
    word_ |= value << count_;
    count_ += count;
    Store(at_, word_);
    at_ += count_ / 8;
    word_ >>= count_ & ~7U;
    count_ %= 8;
  }
  [[gnu::always_inline]] void PutRice(uint64_t number, unsigned plain_bits) {
    constexpr unsigned kMostZeros = 24;
    uint64_t zeros = number >> plain_bits;
    for (; zeros > kMostZeros; zeros -= kMostZeros) Put(0, kMostZeros);
    Put(((number & ((uint64_t{1} << plain_bits) - 1)) << 1 | 1) << zeros, zeros + 1 + plain_bits);
  }
  [[gnu::always_inline]] void PutSmall(uint64_t number, unsigned order) {
    number += uint64_t{1} << order;
    const unsigned bits = std::bit_width(number) - 1;
    Put(uint64_t{1} << (bits - order), bits - order + 1);
    Put(number ^ uint64_t{1} << bits, bits);
  }
  // Returns the number's width.
  [[gnu::always_inline]] unsigned PutSized(uint64_t number, unsigned last_width, unsigned order) {
    const unsigned width = std::bit_width(number);
    PutSmall(ZigZag(int64_t{width} - last_width), order);
    unsigned bits = width - (width > 0 ? 1 : 0);
    number &= (uint64_t{1} << bits) - 1;
    if (bits > 56) [[unlikely]] {
      Put(number & 0xff, 8);
      number >>= 8;
      bits -= 8;
    }
    Put(number, bits);
    return width;
  }
  [[gnu::always_inline]] void PutBytes(std::string_view bytes) {
    for (; bytes.size() >= 4; bytes.remove_prefix(4)) Put(Load<uint32_t>(bytes.data()), 32);
    for (const char byte : bytes) Put(static_cast<uint8_t>(byte), 8);
  }

  char* end() const { return at_ + (count_ + 7) / 8; }
  unsigned partial_bits() const { return count_; }

 private:
  char* at_;
  uint64_t word_;
  unsigned count_;
};

inline HistogramWriter::Parts HistogramWriter::Split(std::string_view packed,
                                                     const char* readable_end) {
  const char* at = packed.data();
  Parts parts = {.flags = *at++};
  parts.is_float = (parts.flags & kPackedFloat) != 0;
  const uint64_t count = ChangedCount(parts.is_float, 0, LoadTrustedVarint(at));
  const uint64_t zero_count = ChangedCount(parts.is_float, 0, LoadTrustedVarint(at));
  parts.sum = Load<FloatBits>(at);
  at += sizeof(FloatBits);

  uint64_t total = zero_count;
  uint64_t used_bits = zero_count;
  cells_.clear();
  const auto read_side = [&](const char* from) {
    const size_t buckets = SkipSpans(at);
    const std::string_view read(from, at);
    if (buckets == 0) return read;
    MR_CHECK(buckets <= packed.size());
    const std::span cells(cells_.Extend(buckets), buckets);
    at = parts.is_float ? ReadCells<true>(at, readable_end, cells, total, used_bits)
                        : ReadCells<false>(at, readable_end, cells, total, used_bits);
    return read;
  };
  const char* const shape = at;
  LoadTrustedVarint(at);  // The schema.
  LoadTrustedVarint(at);  // The zero threshold.
  for (uint64_t bounds = LoadTrustedVarint(at); bounds > 0; --bounds) LoadTrustedVarint(at);
  parts.shape = read_side(shape);
  parts.negative_spans = read_side(at);

  uint64_t* const last = cells_.Extend(kCellsBesideBuckets);
  last[0] = zero_count;
  last[1] = parts.is_float ? count : count - total;
  used_bits |= last[1];
  parts.cell_shift = used_bits > UINT32_MAX ? 3 : used_bits > UINT16_MAX ? 2 : 1;
  return parts;
}

// No layout is the start of another, so its size need not be stored.
inline bool HistogramWriter::HasLayout(Slot& slot, const Parts& parts) {
  if (sizeof(Slot) + parts.layout_bytes() > 8 * WordsOfClass(slot.size_class)) return false;
  const char* at = slot.rest();
  return *at++ == parts.flags && SkipIfEqual(at, parts.shape) &&
         SkipIfEqual(at, parts.negative_spans);
}

// Also updates the slot, but for cells that have outgrown it.
template <typename Cell>
[[gnu::always_inline]] inline void HistogramWriter::PutChanges(Slot& slot, const Parts& parts,
                                                               Bits& out) {
  const size_t count = cells_.size();
  const uint64_t* const cells = cells_.data();
  uint64_t* const changes = changes_.Room(count);
  char* const kept = slot.rest() + parts.layout_bytes();
  uint64_t events = 0;
  uint64_t changed_bits = 0;
  for (size_t i = 0; i < count; ++i) {
    const uint64_t change = cells[i] - Load<Cell>(kept + i * sizeof(Cell));
    Store(kept + i * sizeof(Cell), static_cast<Cell>(cells[i]));
    changes[i] = change;
    events += change;
    changed_bits |= change;
  }
  const uint64_t sum_change = parts.sum - std::exchange(slot.sum, parts.sum);
  if ((changed_bits | sum_change) == 0) return out.Put(0b00, 2);

  // A cell that fell has a huge change, so `events` has not wrapped if this holds.
  if (changed_bits <= UINT32_MAX && events - 1 < kMaxEventsPerCell * count) {
    out.Put(0b1, 1);
    slot.sum_width = out.PutSized(sum_change, slot.sum_width, kSumWidthOrder);
    out.PutSmall(events - 1, kEventCountOrder);
    // Lists the cell of each event. Which cells changed cannot be predicted, so it does not branch.
    constexpr size_t kAtOnce = 4;
    uint32_t* const list = events_.Room(events + kAtOnce);
    uint32_t* end = list;
    for (uint32_t i = 0; i < count; end += changes[i++]) {
      for (size_t n = 0; n < kAtOnce; ++n) end[n] = i;
      if (changes[i] > kAtOnce) [[unlikely]]
        std::fill_n(end, changes[i], i);
    }
    const unsigned plain_bits = RiceBits(count, events);
    uint32_t last = 0;
    for (const uint32_t cell : std::span(list, end))
      out.PutRice(cell - std::exchange(last, cell), plain_bits);
    return;
  }
  out.Put(0b010, 3);
  slot.sum_width =
      out.PutSized(ZigZag(static_cast<int64_t>(sum_change)), slot.sum_width, kSumWidthOrder);
  unsigned width = 0;
  for (size_t i = 0; i < count; ++i) {
    width = out.PutSized(CountChange(parts.is_float, cells[i] - changes[i], cells[i]), width,
                         kCellWidthOrder);
  }
}

// Makes the histogram the slot's last. Returns the slot, which moves if it is too small.
[[gnu::noinline]] HistogramWriter::Slot& HistogramWriter::Remember(SeriesState& series,
                                                                   const Parts& parts) {
  Slot* slot = &slot_at(SlotOf(series));
  const size_t bytes = sizeof(Slot) + parts.layout_bytes() + (cells_.size() << parts.cell_shift);
  if (ClassOfBytes(bytes) > slot->size_class) {
    // The slot that is left is never used again, so one that grows takes room to spare.
    const unsigned size_class = ClassOfBytes(bytes + bytes / 2);
    const uint64_t index = slots_.ExtendAtomically(WordsOfClass(size_class));
    series.value = index << 32 | series.run();
    slot = &(slot_at(index) = *slot);
    slot->size_class = size_class;
  }
  slot->sum = parts.sum;
  slot->cell_shift = parts.cell_shift;
  char* at = Store(slot->rest(), parts.flags);
  at += parts.shape.copy(at, parts.shape.size());
  at += parts.negative_spans.copy(at, parts.negative_spans.size());
  for (const uint64_t cell : cells_) {
    at = parts.cell_shift == 1   ? Store(at, static_cast<uint16_t>(cell))
         : parts.cell_shift == 2 ? Store(at, static_cast<uint32_t>(cell))
                                 : Store(at, cell);
  }
  return *slot;
}

// A slice is linked only when it gets a byte, so a reader never meets a link that is not written.
inline void HistogramWriter::CopyToRun(Slot& slot, std::string_view bytes, TokenWriter& streams) {
  constexpr size_t kAtOnce = 16;
  char* link = streams.mutable_arena() + OffsetOf(slot.end) - kRunLinkBytes;
  size_t room = slot.room + (slot.partial_bits > 0 ? 1 : 0);
  if (bytes.size() <= kAtOnce && room >= kAtOnce) [[likely]] {
    std::memcpy(link - room, bytes.data(), kAtOnce);
    slot.room = room - bytes.size();
    return;
  }
  while (bytes.size() > room) {
    bytes.remove_prefix(bytes.copy(link - room, room));
    const SliceId slice = streams.NewSlice(kRunSliceBytes);
    Store(link, slice);
    slot.end = slice + kRunSliceBytes / kSliceUnit;
    room = kRunSliceBytes - kRunLinkBytes;
    link = streams.mutable_arena() + OffsetOf(slice) + room;
  }
  slot.room = room - bytes.copy(link - room, room);
}

[[gnu::flatten]] void HistogramWriter::Add(SeriesState& series, std::string_view packed,
                                           const char* readable_end, TokenWriter& streams) {
  const Parts parts = Split(packed, readable_end);
  const bool is_first = !series.has_run() || SlotOf(series) == kNoSlot;
  if (is_first) [[unlikely]] {
    if (series.has_run()) streams.EndRun(series);
    const unsigned size_class =
        ClassOfBytes(sizeof(Slot) + parts.layout_bytes() + (cells_.size() << parts.cell_shift));
    const auto index = static_cast<uint32_t>(slots_.ExtendAtomically(WordsOfClass(size_class)));
    const SliceId run = streams.NewSlice(kRunSliceBytes);
    slot_at(index) = {.end = static_cast<SliceId>(run + kRunSliceBytes / kSliceUnit),
                      .room = kRunSliceBytes - kRunLinkBytes,
                      .size_class = size_class & 0xff};
    streams.StartRun(series, run, index);
  }
  Slot* slot = &slot_at(SlotOf(series));

  constexpr size_t kSlackBytes = 64;
  char* const begin =
      bits_.Room(std::max(packed.size(), cells_.size() * kMaxSizedNumberBytes) + kSlackBytes);
  // The last byte is written again, with more bits.
  const char* const tail = streams.arena() + OffsetOf(slot->end) - kRunLinkBytes - slot->room;
  Bits out(begin, slot->partial_bits > 0 ? tail[-1] : 0, slot->partial_bits);
  const bool is_whole = is_first || !HasLayout(*slot, parts);
  if (is_whole) {
    out.Put(0b110, 3);
    out.PutSmall(packed.size(), kWholeSizeOrder);
    out.PutBytes(packed);
  } else if (slot->cell_shift == 1) {
    PutChanges<uint16_t>(*slot, parts, out);
  } else if (slot->cell_shift == 2) {
    PutChanges<uint32_t>(*slot, parts, out);
  } else {
    PutChanges<uint64_t>(*slot, parts, out);
  }
  if (is_whole || parts.cell_shift > slot->cell_shift) slot = &Remember(series, parts);
  CopyToRun(*slot, {begin, out.end()}, streams);
  slot->partial_bits = out.partial_bits();
}

}  // namespace millrace::head
