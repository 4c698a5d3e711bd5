#include "tenancy/rate_limit.h"

#include <algorithm>
#include <utility>

namespace millrace::tenancy {

uint64_t RateLimit::per_second() const {
  const MutexLock lock(mutex_);
  return per_second_;
}

void RateLimit::set_per_second(uint64_t rate) {
  const MutexLock lock(mutex_);
  if (std::exchange(per_second_, rate) != rate) tokens_ = static_cast<double>(rate) * kBurstSeconds;
}

bool RateLimit::TryTake(uint64_t count, Time now) {
  const MutexLock lock(mutex_);
  if (per_second_ == 0) return true;
  const auto rate = static_cast<double>(per_second_);
  now = std::max(now, filled_at_);
  const std::chrono::duration<double> elapsed = now - std::exchange(filled_at_, now);
  tokens_ = std::min(tokens_ + rate * elapsed.count(), rate * kBurstSeconds);
  if (tokens_ < 1) return false;
  tokens_ -= static_cast<double>(count);
  return true;
}

void RateLimit::GiveBack(uint64_t count) {
  const MutexLock lock(mutex_);
  tokens_ += static_cast<double>(count);
}

}  // namespace millrace::tenancy
