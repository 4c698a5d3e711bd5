#include <atomic>
#include <latch>
#include <vector>

#include "base/executor.h"
#include "base/memory_budget.h"
#include "base/testing/status_matchers.h"

namespace millrace::inline base {
namespace {

TEST(ConcurrentPool, FinishesEveryTaskInOrderBeforeItEnds) {
  std::vector<int> order;
  auto pool = NewThreadPool("a-name-longer-than-linux-allows", 1);
  for (int i = 0; i < 4; ++i) pool->Post([&order, i] { order.push_back(i); });
  pool.reset();
  EXPECT_THAT(order, ::testing::ElementsAre(0, 1, 2, 3));
}

TEST(ConcurrentLoop, VisitsEachIndexOnce) {
  const auto pool = NewThreadPool("test", 3);
  InlineExecutor no_helpers;
  for (Executor* helpers : std::initializer_list<Executor*>{pool.get(), &no_helpers}) {
    for (size_t count = 0; count < 200; ++count) {
      std::vector<int> visits(count);
      ParallelFor(*helpers, count, [&](size_t i) { ++visits[i]; });
      ASSERT_EQ(visits, std::vector<int>(count, 1));
    }
  }
}

TEST(ConcurrentLoop, DoesNotWaitForBusyHelpers) {
  std::latch loop_has_ended(1);
  const auto pool = NewThreadPool("test", 2);
  for (int i = 0; i < 2; ++i) pool->Post([&] { loop_has_ended.wait(); });
  size_t sum = 0;
  ParallelFor(*pool, 5, [&](size_t i) { sum += i; });
  loop_has_ended.count_down();
  EXPECT_EQ(sum, 10);
}

TEST(ConcurrentLoop, CanBeNested) {
  const auto pool = NewThreadPool("test", 2);
  std::atomic<int> visits = 0;
  ParallelFor(*pool, 20, [&](size_t) { ParallelFor(*pool, 20, [&](size_t) { ++visits; }); });
  EXPECT_EQ(visits, 400);
}

TEST(MemoryBudget, RefusesWhatPassesTheLimitAndNamesTheFlag) {
  MemoryBudget budget(100, "--some.flag");
  {
    MemoryReservation reservation(&budget);
    ASSERT_OK(reservation.Grow(60));
    EXPECT_THAT(reservation.Grow(41), FailsWith(absl::StatusCode::kOutOfRange, "--some.flag"));
    EXPECT_FALSE(reservation.Grow(SIZE_MAX).ok());
    const MemoryReservation moved = std::move(reservation);
    EXPECT_EQ(budget.used(), 60);
  }
  EXPECT_EQ(budget.used(), 0);
  EXPECT_OK(MemoryReservation().Grow(SIZE_MAX));
}

TEST(MemoryBudget, GrantsConcurrentUsersExactlyTheLimit) {
  MemoryBudget budget(500, "--some.flag");
  std::vector<MemoryReservation> reservations(1000);
  std::atomic<int> granted = 0;
  ParallelFor(*NewThreadPool("test", 3), reservations.size(), [&](size_t i) {
    reservations[i] = MemoryReservation(&budget);
    if (reservations[i].Grow(1).ok()) ++granted;
  });
  EXPECT_EQ(granted, 500);
}

}  // namespace
}  // namespace millrace::inline base
