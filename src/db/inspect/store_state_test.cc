#include "db/inspect/store_state.h"

#include "db/catalog/version.h"
#include "db/db.h"
#include "db/inspect/growth_log.h"
#include "db/inspect/removed_data.h"
#include "db/testing/db_fixture.h"

namespace millrace::db {
namespace {

using Outlook = DiskForecast::Outlook;

class StoreStateTest : public ::testing::Test {
 protected:
  static constexpr Timestamp kNow = TestDb::kStart;

  void AddBlock(TimeRange range, uint64_t bytes, uint64_t series = 1) {
    version.manifest.blocks.push_back({.stats = {range, series, /*samples=*/10, bytes}});
    stats.block_bytes += bytes;
  }
  StoreState State() const { return DescribeStore(version, {}, stats, RemovedData(), growth); }

  Version version;
  std::optional<double> growth;
  RetentionPolicy& policy = version.manifest.retention.policy;
  DbStats stats = {
      .disk_total_bytes = 10'000'000, .disk_free_bytes = 101'000, .disk_reserve_bytes = 1000};
};

TEST_F(StoreStateTest, GathersBlocksIntoPartitions) {
  AddBlock({kNow - kDayMs, kNow - 1}, 100, 7);
  AddBlock({kNow - 6 * kDayMs, kNow - 5 * kDayMs}, 50);
  AddBlock({kNow - 3 * kDayMs, kNow - 2 * kDayMs}, 20, 3);

  const std::vector<PartitionState> partitions = State().partitions;
  ASSERT_EQ(partitions.size(), 2);
  EXPECT_EQ(partitions[0].bounds, (TimeRange{kNow - 8 * kDayMs, kNow - 4 * kDayMs - 1}));
  EXPECT_EQ(partitions[1].range, (TimeRange{kNow - 3 * kDayMs, kNow - 1}));
  EXPECT_EQ(partitions[1].bytes, 120);
  EXPECT_EQ(partitions[1].series, 7);
  EXPECT_EQ(partitions[1].samples, 20);
  EXPECT_EQ(partitions[1].runs, 2);
}

TEST_F(StoreStateTest, KeepsAWideBlockInOnePartitionAfterTheRetentionShrinks) {
  AddBlock({kNow - 4 * kDayMs, kNow - 1}, 100);
  AddBlock({kNow - kHourMs, kNow - 1}, 1);
  policy.keep_ms = 5 * kDayMs;

  ASSERT_EQ(State().partitions.size(), 1);
  EXPECT_EQ(State().partitions[0].bounds, (TimeRange{kNow - 4 * kDayMs, kNow - 1}));
}

TEST_F(StoreStateTest, DividesTheRoomByTheGrowth) {
  growth = 1000;

  const DiskForecast forecast = State().forecast;
  EXPECT_EQ(forecast.outlook, Outlook::kFilling);
  EXPECT_EQ(forecast.bytes_per_day, 1000);
  EXPECT_EQ(forecast.days_until_full, 100);
}

TEST_F(StoreStateTest, IsSteadyIfRetentionFreesTheSpaceInTime) {
  AddBlock({kNow - 2 * kDayMs + 1, kNow}, 2000);
  growth = 1000;
  policy = {.keep_ms = 90 * kDayMs};
  EXPECT_EQ(State().forecast.outlook, Outlook::kSteady);
  policy.rules.push_back({.keep_ms = 0});
  EXPECT_EQ(State().forecast.outlook, Outlook::kFilling);
  policy = {.keep_ms = 110 * kDayMs};
  EXPECT_EQ(State().forecast.outlook, Outlook::kFilling);
  policy.max_bytes = 100'000;
  EXPECT_EQ(State().forecast.outlook, Outlook::kSteady);
}

TEST_F(StoreStateTest, TellsTooLittleHistoryFromNoGrowth) {
  EXPECT_EQ(State().forecast.outlook, Outlook::kUnknown);
  growth = 0;
  EXPECT_EQ(State().forecast.outlook, Outlook::kSteady);
  stats.disk_free_bytes = 999;
  EXPECT_EQ(State().forecast.outlook, Outlook::kFull);
}

class LiveStateTest : public DbTest {
 protected:
  void SetUp() override { ASSERT_OK(db.Open()); }

  // Two hours pass, and their samples are flushed.
  void RunTwoHours() {
    db.Put("live", Noise(db.clock.NowMs() - 2 * kHourMs, 2 * kSecondMs, 3600));
    db.RunPeriodicTasks();
    db.RunPeriodicTasks(2 * kHourMs);
    ASSERT_OK(db->Flush());
    db.RunPeriodicTasks();
  }
  double Growth() { return db->state().forecast.bytes_per_day.value_or(-1); }
  void Delete(std::string_view selector) {
    ASSERT_OK(db->Delete({SelectorOf(selector)}, {}));
    db.RunPeriodicTasks();
  }
};

TEST_F(LiveStateTest, ALateSampleARestartAndADeleteLeaveTheGrowthAsItIs) {
  RunTwoHours();
  const double daily = 12.0 * static_cast<double>(db->stats().block_bytes);
  EXPECT_EQ(Growth(), daily);
  db.Put("live", {{kNow - 21 * kHourMs, 1}});
  RunTwoHours();
  EXPECT_NEAR(Growth(), daily, daily / 20);

  ASSERT_OK(db.Open());
  db.Put("live", {{db.clock.NowMs(), 1}});
  db.RunPeriodicTasks(kHourMs);
  EXPECT_NEAR(Growth(), daily, daily / 20);
  for (int i = 0; i < 14; ++i) RunTwoHours();
  EXPECT_NEAR(Growth(), daily, daily / 10);

  Delete("live");
  ASSERT_OK(db->CleanTombstones());
  db.RunPeriodicTasks();
  EXPECT_NEAR(Growth(), daily, daily / 10);
}

TEST_F(LiveStateTest, AnImportOfOldSamplesIsGrowthForADay) {
  db.PutAndFlush("old", Noise(kNow - 400 * kDayMs, kMinuteMs, 1000));
  db.RunPeriodicTasks();
  EXPECT_EQ(db->state().forecast.outlook, Outlook::kUnknown);
  db.RunPeriodicTasks(12 * kHourMs);
  EXPECT_EQ(Growth(), 2 * db->stats().block_bytes);
  db.RunPeriodicTasks(13 * kHourMs);
  EXPECT_EQ(Growth(), 0);
}

TEST_F(LiveStateTest, WhatAMergeSavesOnColdDataIsNotTakenFromTheGrowth) {
  const auto block = [](const char* name, uint64_t bytes, int64_t flushed_ms) {
    BlockEntry entry = {.name = name, .stats = {{0, 1}, /*series=*/1, /*samples=*/bytes, bytes}};
    entry.flushed_ms = flushed_ms;
    return entry;
  };
  Manifest manifest;
  manifest.blocks = {block("cold", 9000, kNow - 90 * kDayMs)};
  GrowthLog growth(db.fs, "elsewhere", manifest);
  growth.Observe(manifest, /*has_unflushed=*/false, kNow - kDayMs);
  manifest.blocks.push_back(block("late", 10, kNow));
  manifest.blocks.push_back(block("live", 1000, kNow));
  growth.Observe(manifest, /*has_unflushed=*/false, kNow);

  manifest.blocks = {block("span", 9010, kNow), block("live", 1000, kNow)};
  manifest.blocks[0].stats.bytes = 5000;
  growth.Observe(manifest, /*has_unflushed=*/false, kNow);
  EXPECT_EQ(growth.BytesPerDay(/*has_unflushed=*/false, kNow), 1000);
}

TEST_F(LiveStateTest, ADamagedLogOfGrowthBeginsAgain) {
  RunTwoHours();
  db.Close();
  ASSERT_OK(db.fs.FlipByte("data/GROWTH", 14, 1));
  ASSERT_OK(db.Open());
  EXPECT_EQ(Growth(), -1);
  RunTwoHours();
  EXPECT_GT(Growth(), 0);
}

TEST_F(LiveStateTest, CountsWhatADeleteLeavesAndWhatWaitsToBeFreed) {
  // Equal series would be stored only once.
  for (Timestamp first = kNow - kDayMs; const char* name : {"a", "b", "c"})
    db.Put(name, Noise(++first, kMinuteMs, 1000));
  ASSERT_OK(db->Flush());
  Delete("a");

  PartitionState partition = db->state().partitions.at(0);
  EXPECT_EQ(partition.series, 2);
  EXPECT_EQ(partition.samples, 2000);
  EXPECT_EQ(partition.removed_samples, 1000);
  EXPECT_NEAR(partition.removed_bytes, partition.bytes / 3.0, 100);

  Delete("b");
  EXPECT_EQ(db->state().partitions.at(0).samples, 1000);
  ASSERT_OK(db->CleanTombstones());
  partition = db->state().partitions.at(0);
  EXPECT_EQ(partition.samples, 1000);
  EXPECT_EQ(partition.removed_bytes, 0);
}

TEST_F(LiveStateTest, CountsWhatRetentionLeavesUntilItIsUndone) {
  db.Put("short", Noise(kNow - 1000 * kMinuteMs, kMinuteMs, 1000));
  db.PutAndFlush("long", Noise(kNow - 1000 * kMinuteMs, kMinuteMs, 1000));
  const auto left_under = [&](RetentionPolicy policy) {
    EXPECT_OK(db->SetRetention(std::move(policy)));
    db.RunPeriodicTasks();
    return db->state().partitions.at(0).samples;
  };
  EXPECT_NEAR(left_under({.keep_ms = 300 * kMinuteMs}), 600, 2);
  EXPECT_NEAR(left_under({.rules = {{SelectorOf("short"), 100 * kMinuteMs}}}), 1100, 2);
  EXPECT_EQ(left_under({}), 2000);
}

}  // namespace
}  // namespace millrace::db
