#pragma once

#include <cstdint>

#include "base/mutex.h"
#include "model/time.h"

namespace millrace::peers {

// Knows the old times that clients are writing to in bulk. Thread-safe.
class BackfillWatch {
 public:
  // A backfill is at least `least_samples` in one or two periods.
  BackfillWatch(int64_t period_ms, uint64_t least_samples)
      : period_ms_(period_ms), least_samples_(least_samples) {}

  void Note(TimeRange times, uint64_t samples, int64_t now_ms) {
    const MutexLock lock(mutex_);
    if (!IsRecent(began_ms_, now_ms)) {
      before_ = std::exchange(current_, {});
      began_ms_ = now_ms;
    }
    if (!IsRecent(last_ms_, now_ms)) before_ = {};
    last_ms_ = now_ms;
    current_.times.Extend(times);
    current_.samples += samples;
  }

  // Empty if there has been no such write for a period.
  TimeRange TimesAt(int64_t now_ms) const {
    const MutexLock lock(mutex_);
    if (!IsRecent(last_ms_, now_ms) || before_.samples + current_.samples < least_samples_)
      return TimeRange::Empty();
    TimeRange times = current_.times;
    times.Extend(before_.times);
    return times;
  }

 private:
  struct Period {
    TimeRange times = TimeRange::Empty();
    uint64_t samples = 0;
  };

  bool IsRecent(int64_t then_ms, int64_t now_ms) const {
    return then_ms <= now_ms && then_ms > now_ms - period_ms_;
  }

  const int64_t period_ms_;
  const uint64_t least_samples_;
  mutable Mutex mutex_;
  Period before_ ABSL_GUARDED_BY(mutex_);
  Period current_ ABSL_GUARDED_BY(mutex_);
  int64_t began_ms_ ABSL_GUARDED_BY(mutex_) = kMinTime;  // Of the current period.
  int64_t last_ms_ ABSL_GUARDED_BY(mutex_) = kMinTime;
};

}  // namespace millrace::peers
