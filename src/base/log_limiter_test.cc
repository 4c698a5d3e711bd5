#include "base/log_limiter.h"

#include <gtest/gtest.h>

namespace millrace::inline base {
namespace {

TEST(LogLimiter, AdmitsABurstAndThenCountsWhatItHeldBack) {
  LogLimiter limiter;
  const LogLimiter::Time start(std::chrono::hours(1));
  for (int i = 0; i < 5; ++i) EXPECT_EQ(limiter.Admit(start), 0U);
  EXPECT_EQ(limiter.Admit(start), std::nullopt);
  EXPECT_EQ(limiter.Admit(start + std::chrono::seconds(9)), std::nullopt);
  EXPECT_EQ(limiter.Admit(start + std::chrono::seconds(10)), 2U);
  EXPECT_EQ(limiter.Admit(start + std::chrono::seconds(10)), std::nullopt);
}

}  // namespace
}  // namespace millrace::inline base
