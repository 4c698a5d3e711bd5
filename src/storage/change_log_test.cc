#include "storage/change_log.h"

#include <algorithm>
#include <random>

#include <gmock/gmock.h>

namespace millrace::storage {
namespace {

bool IsCoveredBy(Timestamp time, std::span<const TimeRange> ranges) {
  return std::ranges::any_of(ranges, [time](TimeRange range) { return range.Contains(time); });
}

void RecordOne(ChangeLog& log, TimeRange range) { log.Record({&range, 1}); }

TEST(ChangeLog, GivesOnlyTheTimesOfLaterChanges) {
  ChangeLog log;
  RecordOne(log, {});
  RecordOne(log, {40, 49});
  RecordOne(log, {45, 60});
  EXPECT_THAT(log.ChangedAfter(3), testing::IsEmpty());
  EXPECT_THAT(log.ChangedAfter(2), testing::ElementsAre(TimeRange{45, 60}));
  EXPECT_THAT(log.ChangedAfter(1), testing::ElementsAre(TimeRange{40, 44}, TimeRange{45, 60}));
  EXPECT_THAT(log.ChangedAfter(0), testing::SizeIs(4));
}

TEST(ChangeLog, ForgetsNoChangeWhenItIsFull) {
  std::mt19937_64 random(1);
  ChangeLog log;
  std::vector<TimeRange> changes;
  for (int i = 0; i < 2000; ++i) {
    const auto start = static_cast<Timestamp>(random() % 1'000'000) - 500'000;
    changes.push_back({start, start + static_cast<int64_t>(random() % 300)});
    RecordOne(log, changes.back());
  }
  for (const size_t after : {0, 1500, 1990}) {
    const std::vector<TimeRange> changed = log.ChangedAfter(after);
    EXPECT_LE(changed.size(), 512);
    for (const TimeRange change : std::span(changes).subspan(after))
      ASSERT_TRUE(IsCoveredBy(change.min, changed) && IsCoveredBy(change.max, changed));
  }
}

TEST(ChangeLog, StaysPreciseAboutRecentChangesOfASteadyStream) {
  ChangeLog log;
  for (Timestamp time = 0; time < 200'000; time += 10) RecordOne(log, {time, time});
  EXPECT_GT(log.ChangedAfter(log.sequence() - 1000).front().min, 188'000);
}

TEST(WrittenTimes, KeepsALateSampleApartFromCurrentOnes) {
  WrittenTimes times;
  for (const Timestamp time : {kDayMs, kHourMs, kDayMs + 15'000}) times.Add(time);
  EXPECT_THAT(times.ranges(), testing::ElementsAre(TimeRange{kDayMs, kDayMs + 15'000},
                                                   TimeRange{kHourMs, kHourMs}));
}

TEST(WrittenTimes, CoversEveryTimeWithAFewRanges) {
  std::mt19937_64 random(2);
  WrittenTimes times;
  std::vector<Timestamp> added = {kMinTime, kMaxTime};
  for (int i = 0; i < 500; ++i) added.push_back(static_cast<Timestamp>(random()) >> random() % 50);
  for (const Timestamp time : added) times.Add(time);
  EXPECT_LE(times.ranges().size(), 8);
  for (const Timestamp time : added) ASSERT_TRUE(IsCoveredBy(time, times.ranges()));
}

}  // namespace
}  // namespace millrace::storage
