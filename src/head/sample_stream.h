#pragma once

// How a head holds one series' samples: in the order of arrival, as a stream of the changes only.
// It lives in memory alone, and may change with any release.
//
// A token is a byte, with an operation in its low half and a count in its high half, and then the
// operation's operand. The count is of the samples before the operation takes effect. Each repeats
// the current value and start time, and takes the next step of the current timeline or clock.

#include <array>
#include <cmath>
#include <cstdint>

#include "head/timelines.h"
#include "model/time.h"
#include "model/value.h"

namespace millrace::head {

enum StreamOp : uint8_t {
  kOpLink,              // 4 bytes: the stream goes on at this offset.
  kOpJump,              // 4 bytes: the tick of the next sample.
  kOpInterval,          // Signed varint: the change in the interval of the series' own clock.
  kOpRare,              // A RareStreamOp follows.
  kOpAddOne,            // The value, as a scaled integer, rises by one.
  kOpAdd,               // And the five after it: by a zigzag number of one to six bytes.
  kOpXor = kOpAdd + 6,  // And the four after it: the value's low bytes flip; see kXorBytes.
};

enum RareStreamOp : uint8_t {
  kOpNothing,    // Only empties a count that would overflow.
  kOpRescale,    // A byte and a signed varint: a new scale, and the value at that scale.
  kOpStartTime,  // Signed varint: the change in the start time.
  kOpHistogram,  // Varint and bytes: the next sample alone is this, packed against the last one.
};

inline constexpr size_t kMaxAddBytes = kOpXor - kOpAdd;
inline constexpr std::array<uint8_t, 5> kXorBytes = {2, 4, 6, 7, 8};
// In a token's high half, it means that the count follows in two bytes.
inline constexpr uint32_t kLongCount = 15;

// Most values are decimals: an integer divided by ten to the power of the series' scale.
inline constexpr std::array<double, 10> kScaleFactors = {1,   1e1, 1e2, 1e3, 1e4,
                                                         1e5, 1e6, 1e7, 1e8, 1e9};

// The nearest such integer; zero for a value that has none.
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

// Time in steps of about a second, held to the years 1970 to 2109. It keeps order, if not strictly.
constexpr uint32_t CoarseTime(Timestamp time) {
  return static_cast<uint32_t>(std::clamp<int64_t>(time >> 10, 1, UINT32_MAX - 1));
}

// All zero for a series without samples. A series that keeps one value and follows one timeline
// has no stream: this is all of it.
struct SeriesState {
  FloatBits value;
  TimeCursor cursor;
  uint32_t start;  // The stream's offset; without a stream, the first tick.
  uint32_t tail;   // Where the next token goes; zero without a stream.
  uint32_t inverted_min_time;
  uint32_t max_time;
  uint16_t pending;  // The samples since the last token.
  uint8_t room;      // The bytes left in the stream's last slice.
  uint8_t scale : 4;
  uint8_t slices : 3;  // Saturates.
  uint8_t unordered : 1;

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
