#include "base/memory_budget.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace millrace::inline base {
namespace {

TEST(MemoryBudget, TellsItsOwnLimitFromTheSharedOne) {
  MemoryBudget all(100, "--all");
  MemoryBudget first(80, "--each", &all);
  MemoryBudget second(80, "--each", &all);
  MemoryReservation held(&first);
  MemoryReservation refused(&second);
  ASSERT_TRUE(held.Grow(70).ok());

  EXPECT_TRUE(absl::IsOutOfRange(refused.Grow(81)));
  const absl::Status status = refused.Grow(31);
  EXPECT_TRUE(absl::IsUnavailable(status));
  EXPECT_THAT(std::string(status.message()), testing::HasSubstr("--all"));
  EXPECT_EQ(second.used(), 0);

  held.Release();
  EXPECT_TRUE(refused.Grow(31).ok());
  EXPECT_EQ(all.used(), 31);
}

TEST(MemoryBudget, ALeaseCoversItsPeak) {
  MemoryBudget budget(100, "--limit");
  MemoryReservation reservation(&budget);
  for (const size_t bytes : {40, 60, 10}) ASSERT_TRUE(reservation.GrowTo(bytes).ok());
  EXPECT_EQ(budget.used(), 60);

  budget.set_limit(50);
  EXPECT_TRUE(absl::IsOutOfRange(reservation.GrowTo(61)));
}

}  // namespace
}  // namespace millrace::inline base
