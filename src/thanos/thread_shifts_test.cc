#include "thanos/thread_shifts.h"

#include <future>

#include <gtest/gtest.h>

namespace millrace::thanos {
namespace {

TEST(ThreadShifts, ASecondThreadWorksOnlyWhileThereIsMuchToDo) {
  using std::chrono::hours;
  constexpr std::chrono::milliseconds kMoment(20);
  const auto now = ThreadShifts::Clock::now();
  ThreadShifts shifts;
  ThreadShifts::Shift first(shifts, /*may_rest=*/false);
  std::promise<void> started;
  const std::future<void> has_started = started.get_future();
  const std::future<void> second = std::async(std::launch::async, [&] {
    ThreadShifts::Shift shift(shifts, /*may_rest=*/true);
    started.set_value();
    shift.Worked(now + hours(9), now + hours(10));
  });
  first.Worked(now + hours(9), now + hours(10));
  EXPECT_EQ(has_started.wait_for(kMoment), std::future_status::timeout);
  first.Worked(now + hours(11), now + hours(13));
  has_started.wait();
  EXPECT_EQ(second.wait_for(kMoment), std::future_status::timeout);
  shifts.End();
}

}  // namespace
}  // namespace millrace::thanos
