#include "head/token_writer.h"

#include "base/word_varint.h"

namespace millrace::head {
namespace {

constexpr size_t kStreamLinkBytes = 1 + sizeof(uint32_t);
// By the number of bytes that differ, the index of the narrowest of kXorBytes that holds them.
constexpr std::array<uint8_t, 9> kXorOfBytes = {0, 0, 0, 1, 1, 2, 2, 3, 4};

size_t BytesOf(uint64_t number) { return (std::bit_width(number) + 7) / 8; }

// Stores `size` bytes, and perhaps more: up to kStreamLinkBytes, which every token has behind it.
void StoreLowBytes(char* at, uint64_t bytes, size_t size) {
  Store(at, static_cast<uint32_t>(bytes));
  const size_t shift = size > 4 ? 4 : 0;
  Store(at + shift, static_cast<uint32_t>(bytes >> 8 * shift));
}

}  // namespace

[[gnu::noinline]] void TokenWriter::AddSlice(SeriesState& series) {
  const size_t size = kSliceBytes[series.slices];
  const SliceId slice = NewSlice(size);
  if (series.has_stream()) {
    Store(&arena_[series.tail_offset()], kOpLink);
    Store(&arena_[OffsetOf(series.end) - sizeof(slice)], slice);
  } else {
    series.start = slice;
  }
  series.end = slice + size / kSliceUnit;
  series.room = size;
  if (series.slices + 1U < kSliceBytes.size()) ++series.slices;
}

// Gives the series a stream, with tokens for the first tick and the value that its state held.
[[gnu::noinline]] void TokenWriter::OpenStream(SeriesState& series) {
  const TickId first_tick = series.start;
  const uint16_t pending = std::exchange(series.pending, 0);
  AddSlice(series);
  if (first_tick != kNoTime) Jump(series, first_tick);
  if (series.has_run()) {
    StartRun(series, series.run(), series.value >> 32);
  } else if (series.value != 0) {
    SetValue(series, std::exchange(series.value, 0));
  }
  series.pending = pending;
}

[[gnu::always_inline]] inline char* TokenWriter::TakeBytes(SeriesState& series, size_t bytes) {
  if (bytes + kStreamLinkBytes > series.room) [[unlikely]]
    AddSlice(series);
  char* const token = &arena_[series.tail_offset()];
  series.room -= bytes;
  return token;
}

// Returns where the operand goes.
[[gnu::always_inline]] inline char* TokenWriter::StartToken(SeriesState& series, uint8_t op,
                                                            size_t operand_bytes) {
  if (!series.has_stream()) [[unlikely]]
    OpenStream(series);
  const uint16_t count = std::exchange(series.pending, 0);
  const size_t lead_bytes = count < kShortCounts ? 1 : 3;
  char* const token = TakeBytes(series, lead_bytes + operand_bytes);
  Store(Store<uint8_t>(token, op | (count < kShortCounts ? count : kLongCount) << 4), count);
  return token + lead_bytes;
}

void TokenWriter::SetValue(SeriesState& series, FloatBits value) {
  if (!series.has_stream()) [[unlikely]] {
    if (series.pending == 0) {
      series.value = value;
      return;
    }
    OpenStream(series);  // It may change the scale.
  }
  const int64_t scaled = ToScaled(value, series.scale);
  const int64_t before = ToScaled(series.value, series.scale);
  const int64_t change = scaled - before;
  const size_t size = change == 1 ? 0 : BytesOf(ZigZag(change) | 1);
  constexpr int64_t kPageMask = 4095;
  if (FromScaled(scaled, series.scale) != value || size > kMaxAddBytes) [[unlikely]] {
    SetUnscaledValue(series, value);
  } else if (((scaled | before) & kPageMask) == 0 && series.scale == 0 && scaled != 0)
      [[unlikely]] {
    Rescale(series, kPageScale, scaled / (kPageMask + 1));
  } else if (const uint64_t small = change - kLeastSmallChange;
             small < kSmallChanges && series.pending == 1) {
    series.pending = 0;
    Store<uint8_t>(TakeBytes(series, 1), kFirstSmallLead + small);
  } else {
    StoreLowBytes(StartToken(series, kOpAddOne + size, size), ZigZag(change), size);
  }
  series.value = value;
}

[[gnu::noinline]] void TokenWriter::Rescale(SeriesState& series, uint8_t scale, int64_t scaled) {
  char* const operand = StartToken(series, kOpRare, 2 + VarintSize(ZigZag(scaled)));
  StoreVarint(Store(Store(operand, kOpRescale), scale), ZigZag(scaled));
  series.scale = scale;
}

[[gnu::noinline]] void TokenWriter::SetUnscaledValue(SeriesState& series, FloatBits value) {
  // One try, at the finest scale that the value's size allows, tells whether it is a decimal.
  uint8_t scale = kFinestScale;
  while (scale > 0 && ToScaled(value, scale) == 0) --scale;
  if (int64_t scaled = ToScaled(value, scale); FromScaled(scaled, scale) == value) {
    for (; scale > 0 && scaled % 10 == 0; --scale) scaled /= 10;
    // The reader adds later deltas to this integer, so it must equal what the writer will compute.
    if (scaled == ToScaled(value, scale) && FromScaled(scaled, scale) == value)
      return Rescale(series, scale, scaled);
  }
  const uint64_t flipped = value ^ series.value;
  const uint8_t width = kXorOfBytes[BytesOf(flipped)];
  StoreLowBytes(StartToken(series, kOpXor + width, kXorBytes[width]), flipped, kXorBytes[width]);
}

void TokenWriter::Jump(SeriesState& series, TickId tick) {
  if (!series.has_stream() && series.pending == 0) {
    series.start = tick;
  } else {
    Store(StartToken(series, kOpJump, sizeof(tick)), tick);
  }
}

void TokenWriter::ChangeInterval(SeriesState& series, int64_t change) {
  const uint64_t number = ZigZag(change);
  if (number < ShortVarint::kLimit) [[likely]] {
    const ShortVarint varint(number);
    Store(StartToken(series, kOpInterval, varint.size), varint.bytes);
  } else {
    StoreVarint(StartToken(series, kOpInterval, VarintSize(number)), number);
  }
}

void TokenWriter::ChangeStartTime(SeriesState& series, int64_t change) {
  char* const operand = StartToken(series, kOpRare, 1 + VarintSize(ZigZag(change)));
  StoreVarint(Store(operand, kOpStartTime), ZigZag(change));
}

void TokenWriter::StartRun(SeriesState& series, SliceId run, uint32_t slot) {
  if (series.has_stream() || series.pending > 0)
    Store(Store(StartToken(series, kOpRare, 1 + sizeof(run)), kOpRun), run);
  series.value = uint64_t{slot} << 32 | run;
  series.scale = kRunScale;
}

void TokenWriter::EndRun(SeriesState& series) {
  Store(StartToken(series, kOpRare, 1), kOpFloats);
  series.value = 0;
  series.scale = 0;
}

void TokenWriter::EmptyPendingCount(SeriesState& series) {
  Store(StartToken(series, kOpRare, 1), kOpNothing);
}

}  // namespace millrace::head
