#include "base/text.h"
#include "db/testing/db_fixture.h"

namespace millrace::db {
namespace {

class StoredMetadata : public DbTest {
 protected:
  // Writes a block that describes `family` and "shared".
  void FlushFamily(const std::string& family, Timestamp time) {
    const std::vector<MetricMetadata> metadata = {{.family = family}, {.family = "shared"}};
    ASSERT_OK(WriteAndWait(*db, ContentsOf(family, {{time, 1}}), metadata).status);
    ASSERT_OK(db->Flush());
  }

  // Also sets `calls` to the number of calls of the file system.
  std::vector<std::string> Families() {
    const uint64_t before = db.fs.counters().calls;
    std::vector<std::string> families;
    for (const MetricMetadata& entry : Must(db->ReadMetadata({}))) families.push_back(entry.family);
    calls = db.fs.counters().calls - before;
    return families;
  }

  // Open, header, trailer, directory and metadata.
  static constexpr uint64_t kCallsPerBlock = 5;
  uint64_t calls = 0;
};

TEST_F(StoredMetadata, IsReadOnceFromEachBlockAndFollowsCompactionAndRetention) {
  using testing::ElementsAre;
  db.options.retention_grace_ms = 0;
  db.options.partition_ms = 4 * kDayMs;
  ASSERT_OK(db.Open());
  for (int i = 20; i > 0; --i) FlushFamily("old", kNow - 4 * kDayMs * (i + 10));
  EXPECT_THAT(Families(), ElementsAre("old", "shared"));
  EXPECT_EQ(calls, 20 * kCallsPerBlock);
  EXPECT_THAT(Families(), ElementsAre("old", "shared"));
  EXPECT_EQ(calls, 0);

  for (int i = 0; i < 5; ++i) {
    FlushFamily("new", kNow + i);
    EXPECT_THAT(Families(), ElementsAre("new", "old", "shared"));
    EXPECT_EQ(calls, kCallsPerBlock);
  }
  db.RunPeriodicTasks();
  ASSERT_LT(db->stats().blocks, 25);
  EXPECT_THAT(Families(), ElementsAre("new", "old", "shared"));
  EXPECT_EQ(calls, kCallsPerBlock);

  ASSERT_OK(db->SetRetention({.keep_ms = 10 * kDayMs}));
  db.RunPeriodicTasks();
  EXPECT_THAT(Families(), ElementsAre("new", "shared"));
}

TEST_F(StoredMetadata, KeepsToTheLimitsOfARead) {
  ASSERT_OK(db.Open());
  const std::vector<MetricMetadata> metadata = {{.family = "m", .help = std::string(5000, 'x')}};
  ASSERT_OK(WriteAndWait(*db, ContentsOf("m", {{kNow, 1}}), metadata).status);
  for (const char* place : {"the head", "a block", "the cache"}) {
    SCOPED_TRACE(place);
    MemoryBudget budget(4000, "--the-flag");
    EXPECT_THAT(db->ReadMetadata({.memory = &budget}),
                FailsWith(absl::StatusCode::kOutOfRange, "--the-flag"));
    EXPECT_EQ(budget.used(), 0);
    EXPECT_THAT(db->ReadMetadata({.deadline = {}}),
                FailsWith(absl::StatusCode::kDeadlineExceeded, ""));
    EXPECT_EQ(Must(db->ReadMetadata({})), metadata);
    ASSERT_OK(db->Flush());
  }
}

TEST_F(StoredMetadata, SharesTheBoundOfTheBlockCache) {
  constexpr size_t kBound = 100'000;
  db.options.block_cache_bytes = kBound;
  ASSERT_OK(db.Open());
  for (int i = 0; i < 60; ++i) db.PutAndFlush("m", Noise(kNow - i * kMinuteMs, 1, 300));
  ASSERT_OK(WriteAndWait(*db, {}, {{.family = "m", .help = std::string(40'000, 'x')}}).status);
  ASSERT_OK(db->Flush());
  for (int round = 0; round < 2; ++round) {
    db.Read("m");
    EXPECT_GT(db->MeasureMemory().cached_bytes, kBound * 3 / 4);
    EXPECT_LE(db->MeasureMemory().cached_bytes, kBound);
    EXPECT_EQ(Families().size(), 1);
    EXPECT_LE(db->MeasureMemory().cached_bytes, kBound);
  }
}

}  // namespace
}  // namespace millrace::db
