#include "db/limits/memory_guard.h"

#include "base/text.h"
#include "db/testing/db_fixture.h"

namespace millrace::db {
namespace {

constexpr uint64_t kTestLimit = 64 << 20;

class MemoryGuardTest : public testing::Test {
 protected:
  MemoryGuardTest() { db.options.memory = &guard; }

  // Each has a label of its own of 16 KiB.
  static storage::StoreContents WideSeries(int first, int count) {
    storage::StoreContents contents;
    for (int i = first; i < first + count; ++i) {
      const std::string id = Cat(i, std::string(16 << 10, 'x'));
      const std::vector<LabelView> labels = {{"__name__", "wide"}, {"id", id}};
      contents[Labels(labels)].samples[TestDb::kStart] = storage::FloatSample(i);
    }
    return contents;
  }

  MemoryGuard guard{kTestLimit};
  TestDb db;
};

TEST_F(MemoryGuardTest, ReadsShareOnePartAndYieldToWhatNobodyCounted) {
  MemoryBudget one(SIZE_MAX, "--one", &guard.reads());
  MemoryBudget other(SIZE_MAX, "--other", &guard.reads());
  MemoryReservation first(&one);
  MemoryReservation second(&other);
  ASSERT_OK(first.Grow(kTestLimit / 4));
  EXPECT_THAT(second.Grow(1), FailsWith(absl::StatusCode::kUnavailable, "all reads share"));
  first.Release();
  guard.Update(kTestLimit, {});
  EXPECT_THAT(second.Grow(1), FailsWith(absl::StatusCode::kUnavailable, "--memory.limit"));
  guard.Update(0, {});
  EXPECT_TRUE(second.Grow(1).ok());
}

TEST_F(MemoryGuardTest, WritesStopBeforeReadsDoAndRoomIsKeptForAFlush) {
  guard.Update(kTestLimit / 2, {});
  EXPECT_TRUE(guard.AdmitWrite().ok());
  guard.Update(kTestLimit / 2, {.flush_bytes = kTestLimit / 12});
  EXPECT_THAT(guard.AdmitWrite(), FailsWith(absl::StatusCode::kUnavailable, "--memory.limit"));
  EXPECT_TRUE(MemoryReservation(&guard.reads()).Grow(1 << 20).ok());
}

TEST_F(MemoryGuardTest, CountsWhatTheBlockCacheHolds) {
  ASSERT_OK(db.Open());
  ASSERT_OK(WriteAndWait(*db, WideSeries(0, 100)).status);
  ASSERT_OK(db->Flush());
  guard.Update(0, db->MeasureMemory());
  const uint64_t before = guard.headroom();
  db.Read("wide");
  guard.Update(0, db->MeasureMemory());
  EXPECT_GT(before - guard.headroom(), 100 * (16 << 10));
}

TEST_F(MemoryGuardTest, ShortMemoryFlushesTheHeadAndWritesResume) {
  ASSERT_OK(db.Open());
  ASSERT_OK(WriteAndWait(*db, WideSeries(0, 140)).status);
  db.RunPeriodicTasks();
  EXPECT_EQ(db->stats().blocks, 0);

  guard.Update(kTestLimit, db->MeasureMemory());
  EXPECT_THAT(db.Write("up", {{1, 1}}).status,
              FailsWith(absl::StatusCode::kUnavailable, "--memory.limit"));
  db.RunPeriodicTasks();
  EXPECT_EQ(db->stats().blocks, 1);
  EXPECT_LT(db->MeasureMemory().held_bytes, 1000);

  guard.Update(0, db->MeasureMemory());
  db.Put("up", {{1, 1}});
  EXPECT_EQ(db.Read("wide").size(), 140);
}

TEST_F(MemoryGuardTest, AHeadThatLeavesNoRoomForTheLargestRequestIsFlushed) {
  ASSERT_OK(db.Open());
  ASSERT_OK(WriteAndWait(*db, WideSeries(0, 140)).status);
  guard.Update(kTestLimit / 16 * 5, db->MeasureMemory());
  ASSERT_FALSE(guard.is_tight());
  ASSERT_FALSE(MemoryReservation(&guard.decoding()).Grow(guard.shares().decoding()).ok());
  db.RunPeriodicTasks();
  EXPECT_EQ(db->stats().blocks, 1);
}

TEST_F(MemoryGuardTest, AMergeThatCannotFitIsGivenUpAndLosesNothing) {
  guard.compaction().set_limit(3 << 20);
  ASSERT_OK(db.Open());
  for (int block = 0; block < 4; ++block) {
    ASSERT_OK(WriteAndWait(*db, WideSeries(70 * block, 70)).status);
    ASSERT_OK(db->Flush());
  }
  db.RunPeriodicTasks();
  EXPECT_EQ(db->stats().blocks, 4);
  EXPECT_EQ(db.Files("blocks").size(), 4);
  EXPECT_EQ(guard.compaction().used(), 0);

  guard.compaction().set_limit(kTestLimit / 4);
  ASSERT_OK(db.Open());
  db.RunPeriodicTasks();
  EXPECT_EQ(db->stats().blocks, 1);
  EXPECT_EQ(db.Read("wide").size(), 280);
}

TEST_F(MemoryGuardTest, AFlushOfManyPartitionsTakesMorePassesAndNotMoreMemory) {
  db.options.partition_ms = 4 * kDayMs;
  ASSERT_OK(db.Open());
  Points points;
  for (int partition = 0; partition < 10; ++partition)
    points.emplace_back(partition * 4 * kDayMs, 1);
  db.Put("up", points);
  EXPECT_LE(db->MeasureMemory().flush_bytes, guard.shares().flush());
  ASSERT_OK(db->Flush());
  EXPECT_EQ(db->stats().blocks, points.size());
  EXPECT_EQ(db.Read("up"), points);
}

}  // namespace
}  // namespace millrace::db
