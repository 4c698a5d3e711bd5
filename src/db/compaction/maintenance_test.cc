#include "base/text.h"
#include "db/testing/db_fixture.h"

namespace millrace::db {
namespace {

using Flushing = DbTest;

TEST_F(Flushing, AHeadIsFlushedAtItsAge) {
  ASSERT_OK(db.Open());
  db.RunPeriodicTasks(kDayMs);
  db.Put("up", {{kNow, 1}});
  db.RunPeriodicTasks(2 * kHourMs - 1);
  EXPECT_EQ(db->stats().blocks, 0);
  db.RunPeriodicTasks(1);
  EXPECT_EQ(db->stats().blocks, 1);
  EXPECT_EQ(db->stats().head_samples, 0);
}

TEST_F(Flushing, AHeadIsFlushedAtItsSizeItsLogsSizeOrWhenItHoldsBackfill) {
  for (const auto limit : {&DbOptions::head_max_bytes, &DbOptions::head_max_wal_bytes,
                           &DbOptions::head_flush_samples}) {
    TestDb limited;
    ASSERT_OK(limited.Open());
    limited.Put("up", {{kNow, 1}});
    const uint64_t small_head = limited->stats().head_bytes;
    limited.options.*limit = limit == &DbOptions::head_max_bytes ? small_head + 1000 : 1000;
    ASSERT_OK(limited.Open());
    limited.RunPeriodicTasks();
    EXPECT_EQ(limited->stats().blocks, 0);
    limited.Put("up", Noise(kNow, 1, 20'000));
    limited.Put("next", {{kNow, 1}});
    ASSERT_OK(limited->Maintain());
    EXPECT_EQ(limited->stats().blocks, 1);
    EXPECT_EQ(limited->stats().head_samples, 1);
  }
}

TEST_F(Flushing, SamplesThatHardlyCompressAreFlushedSoonerThanRepeats) {
  for (const bool are_random : {false, true}) {
    TestDb limited;
    limited.options.head_flush_samples = 500;
    ASSERT_OK(limited.Open());
    Points samples = Noise(kNow, 1, 400);
    for (auto& [time, value] : samples) value = are_random ? value : 1;
    limited.Put("up", samples);
    limited.Put("next", {{kNow, 1}});
    ASSERT_OK(limited->Maintain());
    EXPECT_EQ(limited->stats().blocks, are_random ? 1 : 0);
  }
}

TEST_F(Flushing, AFullHeadCallsForMaintenanceOnce) {
  int calls = 0;
  db.options.on_flush_due = [&calls] { ++calls; };
  db.options.head_max_wal_bytes = 1000;
  ASSERT_OK(db.Open());
  db.Put("up", Noise(kNow, 1, 20'000));
  EXPECT_EQ(calls, 0);
  db.Put("next", {{kNow, 1}});
  EXPECT_EQ(calls, 1);
  ASSERT_OK(db->Maintain());
  EXPECT_EQ(db->stats().blocks, 1);
  db.Close();
  EXPECT_EQ(calls, 1);
}

TEST_F(Flushing, SmallWritesDoNotGrowTheLogFarPastItsLimit) {
  db.options.head_max_wal_bytes = 100 << 10;
  db.options.wal = {.first_segment_bytes = 32 << 10, .max_segment_bytes = 32 << 10};
  ASSERT_OK(db.Open());
  for (Timestamp time = 0; time < 200; ++time) {
    db.Put("up", {{time, 1}});
    db.RunPeriodicTasks();
    ASSERT_LT(db->stats().wal_bytes, 250 << 10);
  }
  EXPECT_EQ(db.Read("up").size(), 200);
}

TEST_F(Flushing, TimesBeforeTheEpochShareOneBlock) {
  ASSERT_OK(db.Open());
  Points scattered;
  for (int bits = 62; bits >= 0; --bits) scattered.emplace_back(-(Timestamp{1} << bits), bits);
  db.PutAndFlush("up", scattered);
  EXPECT_EQ(db->stats().blocks, 1);
  EXPECT_EQ(db.Read("up"), scattered);
}

TEST_F(Flushing, ABurstOfDeletesDoesNotHoldUpWrites) {
  ASSERT_OK(db.Open());
  for (Timestamp time = 0; time < 40; ++time) {
    ASSERT_OK(db.Write("up", {{time, 1}, {time + 1, 2}}).status);
    ASSERT_OK(db->Delete({SelectorOf("up")}, {time, time}));
  }
  EXPECT_EQ(db.Read("up"), Points({{40, 2}}));
}

TEST_F(Flushing, WritesWaitWhileFullHeadsPileUp) {
  db.options.head_max_wal_bytes = 1;
  ASSERT_OK(db.Open());
  for (const Timestamp time : {1, 2, 3}) db.Put("up", {{kNow + time, 1}});
  EXPECT_THAT(db.Write("up", {{kNow + 4, 1}}).status,
              FailsWith(absl::StatusCode::kUnavailable, "head-max-bytes"));
  db.RunPeriodicTasks();
  db.Put("up", {{kNow + 4, 1}});
  EXPECT_EQ(db.Read("up").size(), 4);
}

TEST_F(Flushing, QuietSeriesLeaveTheHeadAndTheLogIsCut) {
  ASSERT_OK(db.Open());
  for (int i = 0; i < 100; ++i) db.Put(Cat("quiet{id=\"", i, "\"}"), {{kNow, 1}});
  EXPECT_GT(db->stats().wal_bytes, 400 << 10);
  db.RunPeriodicTasks(2 * kHourMs);
  db.Put("up", {{kNow, 1}});
  EXPECT_EQ(db->stats().head_series, 1);
  EXPECT_LE(db.Files("wal").size(), 2);
  EXPECT_LE(db->stats().wal_bytes, 2 * db.options.wal.max_segment_bytes);
  ASSERT_OK(db.Open());
  EXPECT_EQ(db->stats().head_series, 1);
  EXPECT_EQ(db.Read("quiet").size(), 100);
}

TEST_F(Flushing, AHeadMaySpanMorePartitionsThanCanBeOpen) {
  db.options.partition_ms = kDayMs;
  ASSERT_OK(db.Open());
  storage::StoreContents contents = ContentsOf("a", Noise(kNow - 150 * kDayMs, 2 * kDayMs, 75));
  contents.merge(ContentsOf("b", Noise(kNow - 150 * kDayMs, kDayMs, 150)));
  const std::vector<MetricMetadata> metadata = {{"a", MetricType::kGauge, "Help", ""}};
  ASSERT_OK(WriteAndWait(*db, contents, metadata).status);
  ASSERT_OK(db->Flush());
  EXPECT_EQ(db.Files("blocks").size(), 150);
  EXPECT_EQ(Must(storage::ReadContents(*db)), contents);
  EXPECT_EQ(Must(db->ReadMetadata({})), metadata);
}

TEST_F(Flushing, StoppedMaintenanceIsCancelledAndWritesGoOn) {
  ASSERT_OK(db.Open());
  db.Put("up", {{1, 1}});
  db->StopMaintenance();
  EXPECT_TRUE(absl::IsCancelled(db->Flush()));
  EXPECT_TRUE(absl::IsCancelled(db->Maintain()));
  db.Put("up", {{2, 2}});
  ASSERT_OK(db.Open());
  EXPECT_EQ(db.Read("up"), Points({{1, 1}, {2, 2}}));
}

using Compaction = DbTest;

TEST_F(Compaction, LateSamplesDoNotRewriteABigBlock) {
  ASSERT_OK(db.Open());
  const Timestamp old = kNow - 40 * kDayMs;
  db.PutAndFlush("up", Noise(old, kSecondMs, 50'000));
  const std::string big = db.Files("blocks").front();
  db.PutAndFlush("up", {{kNow, 1}});
  const uint64_t written = db->stats().block_bytes_written;
  for (int i = 1; i <= 10; ++i) {
    db.PutAndFlush("up", {{old + i, 1}});
    db.RunPeriodicTasks(kHourMs);
  }
  EXPECT_EQ(db.Files("blocks").front(), big);
  EXPECT_EQ(db->stats().blocks, 3);
  EXPECT_LT(db->stats().block_bytes_written - written, written / 10);
  EXPECT_EQ(db.Read("up", {old, old + 10}).size(), 11);
}

TEST_F(Compaction, AYearsBackfillInTimeOrderLeavesAFileASpan) {
  ASSERT_OK(db.Open());
  for (int day = 364; day > 0; day -= 2) {
    db.PutAndFlush("up", Noise(kNow - day * kDayMs, 12 * kHourMs, 4));
    db.RunPeriodicTasks(kSecondMs);
  }
  EXPECT_LE(db.Files("blocks").size(), 2 + 8 + 1);  // The last 32 days are not cold yet.
  EXPECT_EQ(db.Read("up").size(), 2 * 364);
}

TEST_F(Compaction, AYearsBackfillSeriesBySeriesLeavesAFileASpan) {
  ASSERT_OK(db.Open());
  for (int series = 0; series < 4; ++series)
    db.PutAndFlush(Cat("up{id=\"", series, "\"}"), Noise(kNow - 364 * kDayMs, kDayMs, 364));
  db.RunPeriodicTasks();
  EXPECT_EQ(db.Files("blocks").size(), 2 + 8);
  EXPECT_EQ(db.Read("up").size(), 4 * 364);
}

TEST_F(Compaction, AReaderKeepsTheBlocksThatItStartedWith) {
  ASSERT_OK(db.Open());
  for (const Timestamp time : {1, 2, 3, 4}) db.PutAndFlush("up", {{time, 1}});
  std::unique_ptr<storage::SeriesSet> list = Must(db->Select({}, {}, {}));
  db.RunPeriodicTasks();
  EXPECT_EQ(db.Files("blocks").size(), 5);
  EXPECT_EQ(Must(storage::ReadContents(*list)), ContentsOf("up", {{1, 1}, {2, 1}, {3, 1}, {4, 1}}));
  list.reset();
  EXPECT_EQ(db.Files("blocks").size(), 1);
}

TEST_F(Compaction, AQueryOpensOnlyTheBlocksInItsRange) {
  ASSERT_OK(db.Open());
  db.PutAndFlush("up", Noise(kNow - 40 * kDayMs, kDayMs, 40));
  ASSERT_OK(db.Open());
  const uint64_t opened = db.fs.counters().files_opened;
  EXPECT_EQ(db.Read("up", {kNow - 6 * kDayMs, kNow - 3 * kDayMs}).size(), 4);
  EXPECT_EQ(db.fs.counters().files_opened - opened, 2);
}

using Deleting = DbTest;

TEST_F(Deleting, ADeleteTakesBlocksAndHeadAndSparesLaterWrites) {
  ASSERT_OK(db.Open());
  db.PutAndFlush("up", {{1, 1}, {2, 2}, {5, 5}});
  db.Put("up", {{3, 3}, {4, 4}});
  db.Put("other", {{3, 3}});
  ASSERT_OK(db->Delete({SelectorOf("up")}, {2, 4}));
  db.Put("up", {{3, 30}});
  const Points left = {{1, 1}, {3, 30}, {5, 5}};
  EXPECT_EQ(db.Read("up"), left);
  db.LosePower();
  ASSERT_OK(db.Open());
  EXPECT_EQ(db.Read("up"), left);
  ASSERT_OK(db->Flush());
  ASSERT_OK(db->CleanTombstones());
  EXPECT_EQ(db.Read("up"), left);
  EXPECT_EQ(db.Read("other"), Points({{3, 3}}));
}

TEST_F(Deleting, CleaningFreesTheSpaceAndRewritesOnlyBlocksWithDeletedSeries) {
  db.options.partition_ms = kDayMs;
  ASSERT_OK(db.Open());
  db.PutAndFlush("kept", {{0, 1}});
  db.Put("kept", {{kNow, 1}});
  db.PutAndFlush("gone", Noise(kNow, 1, 5000));
  const std::vector<std::string> before = db.Files("blocks");
  const uint64_t bytes = db->stats().block_bytes;
  ASSERT_OK(db->Delete({SelectorOf("gone")}, {}));
  EXPECT_EQ(db->stats().tombstones, 1);
  ASSERT_OK(db->CleanTombstones());
  EXPECT_EQ(db->stats().tombstones, 0);
  EXPECT_LT(db->stats().block_bytes, bytes / 10);
  EXPECT_EQ(db.Files("blocks")[0], before[0]);
  EXPECT_NE(db.Files("blocks")[1], before[1]);
}

using Snapshotting = DbTest;

TEST_F(Snapshotting, ACopyHoldsWhatWasAcknowledgedOrWithoutTheHeadWhatWasFlushed) {
  ASSERT_OK(db.Open());
  db.PutAndFlush("up", {{1, 1}, {2, 2}});
  ASSERT_OK(db->Delete({SelectorOf("up")}, {2, 2}));
  db.Put("up", {{3, 3}});
  const std::string flushed = Must(db->CreateSnapshot(/*skip_head=*/true));
  const std::string whole = Must(db->CreateSnapshot(/*skip_head=*/false));
  db.Put("up", {{4, 4}});
  for (const auto& [name, points] :
       {std::pair{flushed, Points{{1, 1}}}, {whole, Points{{1, 1}, {3, 3}}}}) {
    ASSERT_OK(db.fs.CopyTree("data/snapshots/" + name, name));
    db.options.dir = name;
    ASSERT_OK(db.Open());
    EXPECT_EQ(db.Read("up"), points);
  }
}

TEST_F(Snapshotting, BytesArePinnedOnceTheDatabaseHasLetGoOfThem) {
  ASSERT_OK(db.Open());
  db.Put("up", Noise(kNow, 1, 1000));
  const std::string name = Must(db->CreateSnapshot(/*skip_head=*/false));
  const uint64_t bytes = db->stats().block_bytes;
  EXPECT_EQ(Must(db->ListSnapshots()).at(0).bytes, bytes);
  EXPECT_EQ(Must(db->ListSnapshots()).at(0).pinned_bytes, 0);
  ASSERT_OK(db->Delete({SelectorOf("up")}, {}));
  ASSERT_OK(db->CleanTombstones());
  EXPECT_EQ(Must(db->ListSnapshots()).at(0).pinned_bytes, bytes);

  const uint64_t used = db.fs.used_bytes();
  EXPECT_TRUE(absl::IsNotFound(db->DeleteSnapshot("../blocks")));
  ASSERT_OK(db->DeleteSnapshot(name));
  EXPECT_LT(db.fs.used_bytes(), used - bytes);
  EXPECT_TRUE(Must(db->ListSnapshots()).empty());
}

}  // namespace
}  // namespace millrace::db
