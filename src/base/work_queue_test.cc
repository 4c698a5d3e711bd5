#include "base/work_queue.h"

#include <atomic>
#include <latch>

#include <gtest/gtest.h>

namespace millrace::inline base {
namespace {

TEST(WorkQueueConcurrency, RunsUpToItsLimitBoundsTheRestAndFinishesAllThatItTook) {
  std::latch both_running(2);
  std::latch release(1);
  std::atomic<int> finished = 0;
  {
    WorkQueue queue("test", 2);
    for (int i = 0; i < 2; ++i) {
      queue.Post([&] {
        both_running.count_down();
        release.wait();
        ++finished;
      });
    }
    both_running.wait();
    EXPECT_TRUE(queue.TryPost([&] { ++finished; }, /*max_waiting=*/1));
    EXPECT_FALSE(queue.TryPost([&] { ++finished; }, /*max_waiting=*/1));
    EXPECT_EQ(finished, 0);
    release.count_down();
  }
  EXPECT_EQ(finished, 3);
}

}  // namespace
}  // namespace millrace::inline base
