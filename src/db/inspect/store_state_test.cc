#include "db/inspect/store_state.h"

#include "db/catalog/version.h"
#include "db/db.h"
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
  StoreState State() const { return DescribeStore(version, {}, stats, kNow); }

  Version version;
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

TEST_F(StoreStateTest, ForecastsFromTheLastDayAlone) {
  AddBlock({kNow - 90 * kDayMs, kNow - 89 * kDayMs}, 1'000'000);
  AddBlock({kNow - 8 * kHourMs, kNow - 2 * kHourMs - 1}, 250);

  const DiskForecast forecast = State().forecast;
  EXPECT_EQ(forecast.outlook, Outlook::kFilling);
  EXPECT_EQ(forecast.bytes_per_day, 1000);
  EXPECT_EQ(forecast.days_until_full, 100);
}

TEST_F(StoreStateTest, IsSteadyIfRetentionFreesTheSpaceInTime) {
  AddBlock({kNow - 2 * kDayMs + 1, kNow}, 2000);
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
  AddBlock({kNow - 9 * kDayMs, kNow - 8 * kDayMs - 1}, 100);
  EXPECT_EQ(State().forecast.outlook, Outlook::kSteady);
  AddBlock({kNow - kMinuteMs, kNow}, 100);
  EXPECT_EQ(State().forecast.outlook, Outlook::kUnknown);
  stats.disk_free_bytes = 999;
  EXPECT_EQ(State().forecast.outlook, Outlook::kFull);
}

}  // namespace
}  // namespace millrace::db
