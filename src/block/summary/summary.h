#pragma once

// A summary describes consecutive samples of one series exactly enough to stand in for them: see
// storage/folding.h. A block has two levels of them, by hour and by day. Hours and days are open on
// the left, as PromQL's ranges are, so a window on whole hours holds whole summaries.
//
// An hour usually has one summary. It has several where something happens that a query must see,
// so that the samples need not be decoded for it:
//
//   samples      7  8  9  0  1  2  stale  4  5       a counter reset, and a stale marker
//   summaries   [7 .. 9] [0 .. 2] [stale] [4 5]
//
// Two kinds of window begin just before an hour ends, and a summary serves those too. Grafana's
// $__rate_interval is a step and one scrape, so it takes only the last sample of the hour before.
// And five minutes is the usual range of a rate, so a summary keeps the *tail* of that length.

#include <array>
#include <cstdint>

#include "model/histogram.h"
#include "model/time.h"
#include "model/value.h"

namespace millrace::block {

enum SummaryLevel : uint8_t { kHours = 0, kDays = 1 };
inline constexpr std::array<SummaryLevel, 2> kSummaryLevels = {kHours, kDays};

// The end of the hour or day that holds `time`, or kMaxTime if that is later.
constexpr Timestamp BucketEnd(Timestamp time, int64_t width_ms) {
  const int64_t past = time % width_ms;
  return SaturatingAdd(time, past > 0 ? width_ms - past : -past);
}

// The tail of a summary that ends at `last` is its samples after this time.
constexpr Timestamp TailStart(Timestamp last) {
  return SaturatingAdd(BucketEnd(last, kHourMs), -5 * kMinuteMs);
}

enum class SummaryType : uint8_t { kFloats = 0, kHistograms = 1, kFloatHistograms = 2 };

struct Summary {
  enum Flag : uint8_t {
    kRises = 1,      // It has no counter reset, and no NaN.
    kContinues = 2,  // Nor is there one between the summary before it and this one.
    kConstant = 4,   // Its floats are all equal.
    kOrdered = 8,    // It has floats and no NaN, so `min` and `max` hold.
    kSummed = 16,    // `sum` and `error` hold.
    kStale = 32,     // It is one stale marker.
  };

  TimeRange times;  // Of the first and the last sample.
  int64_t count = 1;
  uint8_t flags = 0;
  SummaryType type = SummaryType::kFloats;
  // Whether it may be merged with the one before into a day's summary. Not stored.
  bool is_attached = false;
  int64_t interval_ms = 0;              // As that of a storage::SampleRun.
  int64_t last_step_ms = 0;             // Between the last two samples.
  int64_t tail_count = 0;               // 0 if the tail is not kept, and otherwise at least 2.
  int64_t tail_ms = 0;                  // From the tail's first sample to the last.
  Timestamp start_time = kNoStartTime;  // That of every sample.
  // Three samples. For histograms, these are indexes into a list of them.
  FloatBits first = 0;
  FloatBits tail = 0;
  FloatBits last = 0;
  double min = 0;
  double max = 0;
  double sum = 0;    // Rounded to the nearest double.
  double error = 0;  // What the rounding lost.
};

}  // namespace millrace::block
