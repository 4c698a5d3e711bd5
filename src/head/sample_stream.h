#pragma once

// How the head stores the samples of one series: in arrival order, as a stream of tokens that
// records only what changed. It exists only in memory and in the head's image, so any release may
// change it.
//
// A token is one byte, with an operation in its low four bits and a count in its high four,
// followed by the operation's operand. The count is the number of samples that come before the
// operation takes effect. Each of those repeats the current value and start time, and takes the
// next timestamp of the series' timeline or private clock (see head/timelines.h).
//
// For example, a series on a timeline with the values 7, 7, 7, 8, 8, 20 is stored as:
//
//   count  operation   operand
//   0      kOpJump     its first tick
//   0      kOpAdd      +7
//   3      kOpAddOne                     after 7, 7, 7
//   2      kOpAdd      +12               after 8, 8
//
// The last sample, 20, has no token yet. SeriesState::pending counts it.
//
// The most common token, a small change after one sample, has bytes of its own and no operand.
// Histograms take their times and start times from the tokens, and all else from a run (see
// head/histogram_stream.h).

#include <array>
#include <cmath>
#include <cstdint>

#include "head/timelines.h"
#include "model/time.h"
#include "model/value.h"

namespace millrace::head {

// Streams are chains of slices of one arena. A slice's id is its offset in units, and never zero.
// Its last four bytes are the id of the next, so that a reader can fetch that early.
using SliceId = uint32_t;
inline constexpr SliceId kNoSlice = 0;
inline constexpr size_t kSliceUnit = 16;
constexpr size_t OffsetOf(SliceId slice) { return slice * kSliceUnit; }
inline constexpr std::array<uint8_t, 8> kSliceBytes = {32, 32, 48, 64, 64, 96, 128, 128};

enum StreamOp : uint8_t {
  kOpLink,              // The stream continues in the next slice.
  kOpJump,              // 4 bytes: the tick of the next sample.
  kOpInterval,          // Signed varint: the change in the private clock's interval.
  kOpRare,              // A RareStreamOp follows.
  kOpAddOne,            // The value, as a scaled integer, rises by one.
  kOpAdd,               // Six operations: add a zigzag number of one to six bytes.
  kOpXor = kOpAdd + 6,  // Five operations: XOR the value's low bytes; see kXorBytes.
};

enum RareStreamOp : uint8_t {
  kOpNothing,    // Only carries a count, before `pending` overflows.
  kOpRescale,    // A byte and a signed varint: a new scale, and the value at that scale.
  kOpStartTime,  // Signed varint: the change in the start time.
  kOpRun,        // 4 bytes: the first slice of a run. The next samples are its histograms.
  kOpFloats,     // The run ends. The value and the scale are zero.
};

inline constexpr size_t kMaxAddBytes = kOpXor - kOpAdd;
inline constexpr std::array<uint8_t, 5> kXorBytes = {2, 4, 6, 7, 8};
inline constexpr uint32_t kShortCounts = 12;
// As a token's count, it means that the real count follows in two bytes.
inline constexpr uint32_t kLongCount = 15;
// The bytes between those two stand for a count of one, and add kLeastSmallChange or more.
inline constexpr uint32_t kFirstSmallLead = kShortCounts << 4;
inline constexpr uint32_t kSmallChanges = (kLongCount - kShortCounts) << 4;
inline constexpr int kLeastSmallChange = -8;

// Most values are decimals: an integer divided by ten to the power of the series' scale. Sizes of
// memory and disks are whole pages, and have the last scale.
inline constexpr std::array<double, 11> kScaleFactors = {1,   1e1, 1e2, 1e3, 1e4,    1e5,
                                                         1e6, 1e7, 1e8, 1e9, 0x1p-12};
inline constexpr uint8_t kFinestScale = 9;
inline constexpr uint8_t kPageScale = 10;
inline constexpr uint8_t kRunScale = 15;  // No scale: the last sample was a histogram.

// Returns the nearest such integer, or zero if the value is too large or not a number.
inline int64_t ToScaled(FloatBits value, uint8_t scale) {
  constexpr double kRounder = 0x1.8p52;  // Adding it leaves the rounded value in the low bits.
  const double scaled = FromBits(value) * kScaleFactors[scale];
  return std::abs(scaled) < 0x1p51
             ? static_cast<int64_t>(ToBits(scaled + kRounder) - ToBits(kRounder))
             : 0;
}
inline FloatBits FromScaled(int64_t scaled, uint8_t scale) {
  return ToBits(static_cast<double>(scaled) / kScaleFactors[scale]);
}

// A timestamp in units of 1,024 ms, clamped to the years 1970 to 2109. It preserves order, but
// close timestamps may become equal.
constexpr uint32_t CoarseTime(Timestamp time) {
  return static_cast<uint32_t>(std::clamp<int64_t>(time >> 10, 1, UINT32_MAX - 1));
}

// The state of one series, all zero if it has no samples. A series that keeps one value and follows
// one timeline needs no stream, and takes only these 32 bytes.
struct SeriesState {
  FloatBits value;  // In a run: its first slice, and above that its slot in the HistogramWriter.
  TimeCursor cursor;
  uint32_t start;  // The stream's first slice; without a stream, the first tick.
  SliceId end;     // Of the stream's last slice; kNoSlice without a stream.
  uint32_t inverted_min_time;
  uint32_t max_time;
  uint16_t pending;  // The samples since the last token.
  uint8_t room;      // The bytes left in the stream's last slice.
  uint8_t scale : 4;
  uint8_t slices : 3;  // Saturates.
  uint8_t unordered : 1;

  bool has_stream() const { return end != kNoSlice; }
  // In the arena: the first token, and where the next one goes. Both are zero without a stream.
  size_t start_offset() const { return has_stream() ? OffsetOf(start) : 0; }
  size_t tail_offset() const { return OffsetOf(end) - room; }
  bool has_run() const { return scale == kRunScale; }
  SliceId run() const { return static_cast<SliceId>(value); }

  void Cover(uint32_t coarse_time) {
    inverted_min_time = std::max(inverted_min_time, ~coarse_time);
    max_time = std::max(max_time, coarse_time);
  }
  bool MayOverlap(uint32_t coarse_min, uint32_t coarse_max) const {
    return max_time >= coarse_min && ~inverted_min_time <= coarse_max;
  }
};
static_assert(sizeof(SeriesState) == 32);

}  // namespace millrace::head
