#include "base/log_limiter.h"

#include <algorithm>
#include <utility>

namespace millrace::inline base {

std::optional<uint64_t> LogLimiter::Admit(Time now) {
  constexpr std::chrono::seconds kInterval(10);
  constexpr int kBurst = 5;
  const MutexLock lock(mutex_);
  const Time paid_until = std::max(paid_until_, now) + kInterval;
  if (paid_until > now + kBurst * kInterval) {
    ++suppressed_;
    return std::nullopt;
  }
  paid_until_ = paid_until;
  return std::exchange(suppressed_, 0);
}

}  // namespace millrace::inline base
