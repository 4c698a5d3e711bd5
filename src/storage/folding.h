#pragma once

// Lets a query over years read a few samples for each step, and still give the exact answer.
//
// A range function looks at windows of time. Their edges cut a series into pieces, and a window
// holds all of a piece or none of it. So a piece can be *folded*: shown as two samples that give
// the function the same result, with the number of samples hidden between them.
//
//   stored     3  5  4  9  7 | 8  8  2  6        | is an edge
//   kEnds      3    (3)    7 | 8  (2)   6
//   kMax       9    (3)    9 | 8  (2)   8
//
// Blocks fold from their summaries (block/summary/summary.h), without decoding samples. Where they
// cannot, the reader gets the samples themselves, which are a valid fold too.

#include <cstddef>
#include <cstdint>

#include "model/time.h"

namespace millrace::storage {

// Summaries are by the hour, so a piece that is much shorter is not folded.
inline constexpr int64_t kShortestFoldMs = 45 * kMinuteMs;

// What a function needs of a piece.
enum class FoldKind : uint8_t {
  kNone,      // Every sample.
  kLast,      // Only the last sample of each window. Nothing is counted.
  kEnds,      // The first and the last sample.
  kCounter,   // The same, of a piece without a counter reset.
  kConstant,  // The same, of a piece whose value does not change.
  kMin,       // Two samples whose value is the least.
  kMax,       // Two samples whose value is the greatest.
  kSum,       // A compensated sum: its two parts as two samples.
};

// The windows (end - width_ms, end] of a read, at evenly spaced ends.
struct Folding {
  FoldKind kind = FoldKind::kNone;
  Timestamp first_end = 0;
  Timestamp last_end = 0;
  int64_t step_ms = 0;
  int64_t width_ms = 0;

  // The first end of a window that is not before `time`, or kMaxTime.
  Timestamp EndFrom(Timestamp time) const {
    if (time <= first_end) return first_end;
    if (time > last_end) return kMaxTime;
    return last_end - (last_end - time) / step_ms * step_ms;
  }
  // Likewise, the first start. A window does not hold the time at which it starts.
  Timestamp StartFrom(Timestamp time) const {
    const Timestamp end = EndFrom(SaturatingAdd(time, width_ms));
    return end == kMaxTime ? kMaxTime : end - width_ms;
  }

  friend bool operator==(const Folding&, const Folding&) = default;
};

// Two steps that fit one interval differ too little for either to be a missed scrape.
constexpr bool FitsInterval(uint64_t step_ms, uint64_t interval_ms) {
  return interval_ms - interval_ms / 6 <= step_ms && step_ms <= interval_ms + interval_ms / 6;
}

// A range of time in which a series may have samples.
struct SampleRun {
  TimeRange range;
  // If not 0, the range has no stale marker, and a sample at about this interval throughout: each
  // step passes FitsInterval().
  int64_t interval_ms = 0;

  // Whether the two together are a run with that interval.
  bool IsContinuedBy(const SampleRun& next) const {
    return interval_ms != 0 && next.interval_ms == interval_ms &&
           FitsInterval(static_cast<uint64_t>(next.range.min) - range.max, interval_ms);
  }
};

}  // namespace millrace::storage
