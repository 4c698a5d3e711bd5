#pragma once

#include <chrono>
#include <cstdint>

#include "base/mutex.h"

namespace millrace::tenancy {

// A token bucket that may go into debt, so that no request is too large ever to pass. Thread-safe.
class RateLimit {
 public:
  using Time = std::chrono::steady_clock::time_point;

  // A full bucket holds this many seconds of the rate.
  static constexpr double kBurstSeconds = 10;

  uint64_t per_second() const;
  // 0 means no limit. A change of the rate fills the bucket.
  void set_per_second(uint64_t rate);

  // Takes `count` tokens, unless the bucket has less than one.
  bool TryTake(uint64_t count, Time now);
  void GiveBack(uint64_t count);

 private:
  mutable Mutex mutex_;
  uint64_t per_second_ ABSL_GUARDED_BY(mutex_) = 0;
  double tokens_ ABSL_GUARDED_BY(mutex_) = 0;
  Time filled_at_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace millrace::tenancy
