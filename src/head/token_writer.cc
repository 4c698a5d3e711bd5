#include "head/token_writer.h"

#include "base/bytes.h"

namespace millrace::head {
namespace {

constexpr size_t kStreamLinkBytes = 1 + sizeof(uint32_t);
// Short operands are written as a whole word, so there must be room for one.
constexpr size_t kWordBytes = sizeof(uint64_t);
constexpr std::array<uint8_t, 8> kSliceBytes = {32, 48, 64, 64, 96, 96, 128, 192};

size_t BytesOf(uint64_t number) { return (std::bit_width(number) + 7) / 8; }

}  // namespace

[[gnu::noinline]] void TokenWriter::AddSlice(SeriesState& series, size_t min_bytes) {
  // A token that is larger than a slice, a histogram's, gets one to itself.
  const size_t size = std::max<size_t>(kSliceBytes[series.slices], min_bytes);
  const uint32_t slice = arena_.Extend(size);
  if (series.tail == 0) {
    series.start = slice;
  } else {
    Store(Store(&arena_[series.tail], kOpLink), slice);
  }
  series.tail = slice;
  // May be truncated here, but is correct after the token's size is subtracted.
  series.room = static_cast<uint8_t>(size);
  if (series.slices + 1U < kSliceBytes.size()) ++series.slices;
}

// Gives the series a stream, with tokens for the first tick and the value that its state held.
[[gnu::noinline]] void TokenWriter::OpenStream(SeriesState& series) {
  const TickId first_tick = series.start;
  const uint16_t pending = std::exchange(series.pending, 0);
  const FloatBits value = std::exchange(series.value, 0);
  AddSlice(series, 0);
  if (first_tick != kNoTime) Jump(series, first_tick);
  if (value != 0) SetValue(series, value);
  series.pending = pending;
}

// Returns where the operand goes.
inline char* TokenWriter::StartToken(SeriesState& series, uint8_t op, size_t operand_bytes) {
  if (series.tail == 0) [[unlikely]]
    OpenStream(series);
  const uint16_t count = std::exchange(series.pending, 0);
  const size_t lead_bytes = count < kLongCount ? 1 : 3;
  const size_t needed = lead_bytes + std::max(operand_bytes + kStreamLinkBytes, kWordBytes);
  if (needed > series.room) [[unlikely]]
    AddSlice(series, needed);
  char* const token = &arena_[series.tail];
  series.tail += lead_bytes + operand_bytes;
  series.room -= lead_bytes + operand_bytes;
  Store(Store<uint8_t>(token, op | std::min<uint32_t>(count, kLongCount) << 4), count);
  return token + lead_bytes;
}

void TokenWriter::SetValue(SeriesState& series, FloatBits value) {
  if (series.tail == 0) [[unlikely]] {
    if (series.pending == 0) {
      series.value = value;
      return;
    }
    OpenStream(series);  // It may change the scale.
  }
  const int64_t scaled = ToScaled(value, series.scale);
  const uint64_t change = ZigZag(scaled - ToScaled(series.value, series.scale));
  const size_t size = change == ZigZag(1) ? 0 : BytesOf(change | 1);
  if (FromScaled(scaled, series.scale) == value && size <= kMaxAddBytes) [[likely]] {
    Store(StartToken(series, kOpAddOne + size, size), change);
  } else {
    SetUnscaledValue(series, value);
  }
  series.value = value;
}

[[gnu::noinline]] void TokenWriter::SetUnscaledValue(SeriesState& series, FloatBits value) {
  // One try, at the finest scale that the value's size allows, tells whether it is a decimal.
  uint8_t scale = kScaleFactors.size() - 1;
  while (scale > 0 && ToScaled(value, scale) == 0) --scale;
  if (int64_t scaled = ToScaled(value, scale); FromScaled(scaled, scale) == value) {
    for (; scale > 0 && scaled % 10 == 0; --scale) scaled /= 10;
    // The reader adds later deltas to this integer, so it must equal what the writer will compute.
    if (scaled == ToScaled(value, scale) && FromScaled(scaled, scale) == value) {
      char* const operand = StartToken(series, kOpRare, 2 + VarintSize(ZigZag(scaled)));
      StoreVarint(Store(Store(operand, kOpRescale), scale), ZigZag(scaled));
      series.scale = scale;
      return;
    }
  }
  const uint64_t flipped = value ^ series.value;
  uint8_t width = 0;
  while (kXorBytes[width] < BytesOf(flipped)) ++width;
  Store(StartToken(series, kOpXor + width, kXorBytes[width]), flipped);
}

void TokenWriter::Jump(SeriesState& series, TickId tick) {
  if (series.tail == 0 && series.pending == 0) {
    series.start = tick;
  } else {
    Store(StartToken(series, kOpJump, sizeof(tick)), tick);
  }
}

void TokenWriter::ChangeInterval(SeriesState& series, int64_t change) {
  StoreVarint(StartToken(series, kOpInterval, VarintSize(ZigZag(change))), ZigZag(change));
}

void TokenWriter::ChangeStartTime(SeriesState& series, int64_t change) {
  char* const operand = StartToken(series, kOpRare, 1 + VarintSize(ZigZag(change)));
  StoreVarint(Store(operand, kOpStartTime), ZigZag(change));
}

void TokenWriter::AddHistogram(SeriesState& series, std::string_view packed) {
  char* const operand = StartToken(series, kOpRare, 1 + VarintSize(packed.size()) + packed.size());
  packed.copy(StoreVarint(Store(operand, kOpHistogram), packed.size()), packed.size());
}

void TokenWriter::EmptyPendingCount(SeriesState& series) {
  Store(StartToken(series, kOpRare, 1), kOpNothing);
}

}  // namespace millrace::head
