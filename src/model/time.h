#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>

namespace millrace::inline model {

// Milliseconds since the Unix epoch. Every value is a valid time, the extremes included.
using Timestamp = int64_t;

inline constexpr Timestamp kMinTime = std::numeric_limits<Timestamp>::min();
inline constexpr Timestamp kMaxTime = std::numeric_limits<Timestamp>::max();
// The start timestamp of a sample that has none.
inline constexpr Timestamp kNoStartTime = 0;

inline constexpr int64_t kSecondMs = 1000;
inline constexpr int64_t kMinuteMs = 60 * kSecondMs;
inline constexpr int64_t kHourMs = 60 * kMinuteMs;
inline constexpr int64_t kDayMs = 24 * kHourMs;

// time + ms, clamped to the range of a Timestamp.
constexpr Timestamp SaturatingAdd(Timestamp time, int64_t ms) {
  Timestamp sum = 0;
  if (__builtin_add_overflow(time, ms, &sum)) return ms < 0 ? kMinTime : kMaxTime;
  return sum;
}

// Rounds toward the past, also before 1970. `divisor` is positive.
constexpr int64_t FloorDivide(int64_t time, int64_t divisor) {
  return time / divisor - (time % divisor < 0 ? 1 : 0);
}

// Both ends are included. The default is all of time.
struct TimeRange {
  Timestamp min = kMinTime;
  Timestamp max = kMaxTime;

  static constexpr TimeRange Empty() { return {kMaxTime, kMinTime}; }

  constexpr bool empty() const { return min > max; }
  constexpr bool Contains(Timestamp time) const { return min <= time && time <= max; }
  constexpr bool Covers(TimeRange other) const { return min <= other.min && other.max <= max; }
  constexpr bool Overlaps(TimeRange other) const { return !Intersect(other).empty(); }
  constexpr TimeRange Intersect(TimeRange other) const {
    return {std::max(min, other.min), std::min(max, other.max)};
  }
  // Grows to cover `other`.
  constexpr void Extend(TimeRange other) {
    min = std::min(min, other.min);
    max = std::max(max, other.max);
  }

  friend bool operator==(const TimeRange&, const TimeRange&) = default;
};

}  // namespace millrace::inline model
