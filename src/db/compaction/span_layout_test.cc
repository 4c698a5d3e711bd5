#include "db/compaction/span_layout.h"

#include "base/text.h"
#include "db/testing/db_fixture.h"

namespace millrace::db {
namespace {

// With partitions of 10 ms.
TimeRange SpanAt(Timestamp time, SpanRules rules, std::vector<block::BlockStats> stored = {}) {
  rules.partition_ms = 10;
  return SpanLayout(std::move(rules), std::move(stored)).SpanOf(time);
}

TEST(SpanLayout, WidensOnlyOnceAWholeTierIsCold) {
  EXPECT_EQ(SpanAt(5, {.cold_before = 79}), TimeRange({0, 9}));
  EXPECT_EQ(SpanAt(5, {.cold_before = 80}), TimeRange({0, 79}));
  EXPECT_EQ(SpanAt(5, {.cold_before = 639}), TimeRange({0, 79}));
  EXPECT_EQ(SpanAt(5, {.cold_before = 640}), TimeRange({0, 639}));
  EXPECT_EQ(SpanAt(645, {.cold_before = 700}), TimeRange({640, 649}));
  EXPECT_EQ(SpanAt(-5, {.cold_before = 640}), TimeRange({kMinTime, -1}));
}

TEST(SpanLayout, KeepsToATenthOfEachAgeThatHasNotPassed) {
  const auto with_ages = [](std::vector<int64_t> ages_ms) {
    return SpanAt(5, {.cold_before = 1000, .ages_ms = std::move(ages_ms), .reference = 1000});
  };
  EXPECT_EQ(with_ages({6400}), TimeRange({0, 639}));
  EXPECT_EQ(with_ages({6399}), TimeRange({0, 319}));
  EXPECT_EQ(with_ages({6400, 990}), TimeRange({0, 79}));
  EXPECT_EQ(with_ages({6400, 300}), TimeRange({0, 639}));
}

TEST(SpanLayout, KeepsToItsBytesAndSeries) {
  constexpr uint64_t kMiB = 1 << 20;
  const auto holding = [](uint64_t bytes, SpanRules rules = {}) {
    rules.cold_before = 1000;
    return SpanAt(5, rules, {{.range = {0, 639}, .series = 100, .bytes = bytes}});
  };
  EXPECT_EQ(holding(256 * kMiB), TimeRange({0, 639}));
  EXPECT_EQ(holding(257 * kMiB), TimeRange({0, 319}));
  EXPECT_EQ(holding(65'536 * kMiB), TimeRange({0, 79}));
  EXPECT_EQ(holding(65'537 * kMiB), TimeRange({0, 39}));
  EXPECT_EQ(holding(640, {.max_bytes = 20}), TimeRange({0, 19}));
  EXPECT_EQ(holding(1, {.max_series = 99}), TimeRange({0, 9}));
}

class Spans : public DbTest {
 protected:
  // Ends 32 days before kNow.
  static constexpr TimeRange kOldSpan = {kNow - 288 * kDayMs, kNow - 32 * kDayMs - 1};

  // Fills kOldSpan, in one block of some 400 KB, and the present.
  void WriteOldSpan() {
    db.options.retention_grace_ms = 0;
    ASSERT_OK(db.Open());
    db.PutAndFlush("up", Noise(kOldSpan.min, kDayMs / 240, 256 * 240));
    db.PutAndFlush("up", {{kNow, 1}});
    ASSERT_EQ(db->stats().blocks, 2);
  }
};

TEST_F(Spans, PartitionsJoinAsTheyAgeAndEachSampleIsRewrittenTwice) {
  db.clock.Advance(224 * kDayMs);  // To the start of a span of 256 days.
  ASSERT_OK(db.Open());
  for (int partition = 0; partition < 64; ++partition) {
    db.PutAndFlush("up", Noise(db.clock.NowMs() - 1000, 1, 1000));
    db.RunPeriodicTasks(4 * kDayMs - (partition == 0 ? 1 : 0));
    ASSERT_LE(db->stats().blocks, 17);
  }
  db.RunPeriodicTasks(8 * kDayMs);
  EXPECT_EQ(db->stats().blocks, 2);
  EXPECT_LT(db->stats().block_bytes_written, db->stats().block_bytes * 7 / 2);
  EXPECT_EQ(db.Read("up").size(), 64'000);
}

TEST_F(Spans, ASetPartitionWidthIsTheWidestBlock) {
  db.options.partition_ms = 4 * kDayMs;
  ASSERT_OK(db.Open());
  db.PutAndFlush("up", Noise(kOldSpan.min, kDayMs, 64));
  db.RunPeriodicTasks(kHourMs);
  EXPECT_EQ(db->stats().blocks, 16);
}

TEST_F(Spans, ALateSampleOrADeleteRewritesNoSpan) {
  WriteOldSpan();
  const uint64_t written = db->stats().block_bytes_written;
  db.PutAndFlush("up", {{kOldSpan.min + 1, 1}});
  ASSERT_OK(db->Delete({SelectorOf("up")}, {kOldSpan.min, kOldSpan.min}));
  db.PutAndFlush("up", {{kNow, 2}});
  db.RunPeriodicTasks(kHourMs);
  EXPECT_LT(db->stats().block_bytes_written - written, 2000);
  EXPECT_EQ(db.Read("up", {kOldSpan.min, kOldSpan.min + 1}), Points({{kOldSpan.min + 1, 1}}));
}

TEST_F(Spans, AShorterRetentionSplitsASpanAndFreesWhatHasExpired) {
  WriteOldSpan();
  const Points kept = db.Read("up", {kNow - 80 * kDayMs, kNow});
  ASSERT_OK(db->SetRetention({.keep_ms = 80 * kDayMs}));
  db.RunPeriodicTasks();
  EXPECT_EQ(db.Read("up"), kept);
  EXPECT_EQ(db.CountStored("up"), kept.size());
}

TEST_F(Spans, EndingAGracePeriodFreesASpansExpiredPartAtOnce) {
  WriteOldSpan();
  db.Close();
  db.options.retention_grace_ms = kDayMs;
  ASSERT_OK(db.Open());
  const uint64_t before = db->stats().block_bytes;
  ASSERT_OK(db->SetRetention({.keep_ms = 80 * kDayMs}));
  ASSERT_OK(db->EndRetentionGrace());
  EXPECT_LT(db->stats().block_bytes, before / 3);
}

TEST_F(Spans, OnAFullDiskOlderSpansMakeRoomToSplitTheOneAtTheSizeLimit) {
  WriteOldSpan();
  const uint64_t span_bytes = db->stats().block_bytes;
  db.PutAndFlush("up", Noise(kOldSpan.min - 512 * kDayMs, kDayMs / 240, 512 * 240));
  db.fs.SetCapacity(db.fs.used_bytes() + span_bytes / 4);
  ASSERT_OK(db->SetRetention({.max_bytes = span_bytes * 3 / 4}));
  for (int round = 0; round < 3; ++round) db.RunPeriodicTasks();
  EXPECT_LE(db->stats().block_bytes, span_bytes * 3 / 4);
  EXPECT_GT(db->stats().block_bytes, span_bytes * 4 / 10);
}

TEST_F(Spans, ALowerSizeLimitTakesNoMoreOfASpanThanItMust) {
  WriteOldSpan();
  const uint64_t limit = db->stats().block_bytes * 3 / 4;
  ASSERT_OK(db->SetRetention({.max_bytes = limit}));
  db.RunPeriodicTasks();
  EXPECT_LE(db->stats().block_bytes, limit);
  EXPECT_GT(db->stats().block_bytes, limit * 6 / 10);
}

TEST_F(Spans, AGracePeriodWarnsOnlyOfThePartOfASpanThatTheSizeLimitTakes) {
  WriteOldSpan();
  db.options.retention_grace_ms = kDayMs;
  ASSERT_OK(db.Open());
  const uint64_t bytes = db->stats().block_bytes;
  const size_t samples = db.CountStored("up");
  ASSERT_OK(db->SetRetention({.max_bytes = bytes * 9 / 10 + db->stats().wal_bytes}));
  db.RunPeriodicTasks();
  const PendingExpiry pending = db->pending_expiry().value();
  ASSERT_OK(db->EndRetentionGrace());
  const auto gone = static_cast<double>(samples - db.CountStored("up"));
  EXPECT_NEAR(static_cast<double>(pending.samples), gone, gone / 2);
  EXPECT_LT(pending.bytes, bytes / 4);
}

TEST_F(Spans, OneWithNoRoomToSplitOutlastsTheSizeLimitUntilThereIsRoom) {
  WriteOldSpan();
  const uint64_t bytes = db->stats().block_bytes;
  db.fs.SetCapacity(db.fs.used_bytes() + bytes / 4);
  ASSERT_OK(db->SetRetention({.max_bytes = bytes * 3 / 4}));
  db.RunPeriodicTasks();
  EXPECT_THAT(db->EndRetentionGrace(),
              FailsWith(absl::StatusCode::kResourceExhausted, "no room to split"));
  EXPECT_EQ(db->stats().block_bytes, bytes);

  db.fs.SetCapacity(db.fs.used_bytes() + 4 * bytes);
  db.RunPeriodicTasks();
  EXPECT_LE(db->stats().block_bytes, bytes * 3 / 4);
  EXPECT_GT(db->stats().block_bytes, bytes * 4 / 10);
}

TEST_F(Spans, TheSizeLimitDoesNotTakeOneAlongWithALateBlockNearItsEnd) {
  WriteOldSpan();
  db.PutAndFlush("late", Noise(kOldSpan.max - 2 * kDayMs, 1, 5000));
  const DbStats before = db->stats();
  const size_t samples = db.CountStored("up");
  const uint64_t limit = before.block_bytes + before.wal_bytes - 1000;
  ASSERT_LT(before.wal_bytes, limit / 4);  // So it counts in full.
  ASSERT_OK(db->SetRetention({.max_bytes = limit}));
  db.RunPeriodicTasks();
  EXPECT_LT(db.CountStored("up"), samples);
  EXPECT_GT(db.CountStored("up"), samples * 3 / 4);
}

}  // namespace
}  // namespace millrace::db
