#pragma once

#include <chrono>
#include <cstdint>
#include <optional>

#include "base/mutex.h"

namespace millrace::inline base {

// Keeps a recurring event from flooding the log: a few lines at once, then one every ten seconds.
// Thread-safe.
class LogLimiter {
 public:
  using Time = std::chrono::steady_clock::time_point;

  // If this event may be logged, returns how many events were suppressed since the last logged one.
  std::optional<uint64_t> Admit(Time now = std::chrono::steady_clock::now());

 private:
  Mutex mutex_;
  Time paid_until_ ABSL_GUARDED_BY(mutex_);
  uint64_t suppressed_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace millrace::inline base
