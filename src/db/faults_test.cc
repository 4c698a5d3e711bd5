#include "db/testing/db_fixture.h"
#include "db/write/wal_mark.h"
#include "io/files.h"

namespace millrace::db {
namespace {

class FullDisk : public DbTest {
 protected:
  void SetUp() override {
    db.fs.SetCapacity(4 << 20);
    db.options.partition_ms = kDayMs;
    ASSERT_OK(db.Open());
    db.PutAndFlush("old", Noise(0, 1, 10'000));
    db.PutAndFlush("up", {{kNow, 1}});
    ASSERT_OK(db.Open());
    // Something else takes all the room.
    ASSERT_OK(Must(db.fs.Create("other"))->Allocate((4 << 20) - db.fs.used_bytes()));
    ASSERT_OK(db->Tick());
  }

  void ExpectWritesToResume() {
    db.RunPeriodicTasks();
    db.Put("up", {{kNow + 1, 2}});
    EXPECT_EQ(db.Read("up"), Points({{kNow, 1}, {kNow + 1, 2}}));
  }
};

TEST_F(FullDisk, WritesAreRefusedReadsGoOnAndWritesResumeByThemselves) {
  EXPECT_THAT(db.Write("up", {{kNow + 1, 9}}).status,
              FailsWith(absl::StatusCode::kResourceExhausted, "--storage.tsdb.disk-reserve"));
  EXPECT_EQ(db.Read("up"), Points({{kNow, 1}}));
  ASSERT_OK(db.fs.Remove("other"));
  ExpectWritesToResume();
}

TEST_F(FullDisk, ADeleteMakesRoom) {
  ASSERT_OK(db->Delete({SelectorOf("old")}, {}));
  ASSERT_OK(db->CleanTombstones());
  ExpectWritesToResume();
}

TEST_F(FullDisk, RetentionMakesRoomAlsoAfterARestart) {
  db.options.retention.keep_ms = kDayMs;
  ASSERT_OK(db.Open());
  db->Maintain().IgnoreError();
  EXPECT_THAT(
      db.Write("up", {{kNow + 1, 9}}).status,
      FailsWith(absl::StatusCode::kResourceExhausted, "--storage.tsdb.retention.end-grace"));
  db.options.end_retention_grace = true;
  ASSERT_OK(db.Open());
  db.RunPeriodicTasks();
  ExpectWritesToResume();
}

using FailedCalls = DbTest;

// Fails each call of `work` in turn, on a new database that holds one flushed sample and one in
// the WAL. After a power loss, "up" must read as `changed` if it said OK, and else as before.
void FailEachCallOf(const std::function<absl::Status(TestDb&)>& work, const Points& changed) {
  int errors = 0;
  for (uint64_t call = 1;; ++call) {
    TestDb db(call);
    ASSERT_OK(db.Open());
    db.PutAndFlush("up", {{1, 1}});
    db.Put("up", {{2, 2}});
    db.fs.FailCall(call);
    const absl::Status done = work(db);
    if (db.fs.counters().injected_errors == 0) break;
    errors += done.ok() ? 0 : 1;
    const Points expected = done.ok() ? changed : Points({{1, 1}, {2, 2}});
    EXPECT_EQ(db.Read("up"), expected) << "call " << call;
    call % 2 == 0 ? db.LosePower() : db.Kill();
    ASSERT_OK(db.Open());
    EXPECT_EQ(db.Read("up"), expected) << "call " << call;
  }
  EXPECT_GE(errors, 2);
}

TEST_F(FailedCalls, AFailedWriteOrSyncOfTheLogIsReportedAndLeavesNothing) {
  FailEachCallOf([](TestDb& in) { return in.Write("up", {{2, 3}}).status; }, {{1, 1}, {2, 3}});
}

TEST_F(FailedCalls, AFailedDeleteDeletesNothing) {
  FailEachCallOf([](TestDb& in) { return in->Delete({SelectorOf("up")}, {}); }, {});
}

TEST_F(FailedCalls, AFailedFlushLosesNothingAndLeavesNoFile) {
  const auto flush = [](TestDb& in) {
    absl::Status flushed = in->Flush();
    in.fs.FailCall(0);
    EXPECT_EQ(in.Files("blocks").size(), in->stats().blocks);
    return flushed;
  };
  FailEachCallOf(flush, {{1, 1}, {2, 2}});
}

TEST_F(FailedCalls, InIntervalModeAFailedSyncIsMadeUpFor) {
  for (uint64_t seed = 0; seed < 10; ++seed) {
    TestDb interval(seed);
    interval.options.sync = SyncMode::kInterval;
    ASSERT_OK(interval.Open());
    interval.Put("up", {{1, 1}});
    interval.fs.FailCall(2);  // The first asks for the free space.
    ASSERT_OK(interval->Tick());
    ASSERT_EQ(interval.fs.counters().injected_errors, 1);
    interval.LosePower();
    ASSERT_OK(interval.Open());
    EXPECT_EQ(interval.Read("up"), Points({{1, 1}}));
  }
}

TEST_F(FailedCalls, AfterManyOfThemARefusalNamesTheDiskAndNotTheMemory) {
  ASSERT_OK(db.Open());
  absl::Status rejection;
  for (Timestamp time = 0; time < 100 && !absl::IsUnavailable(rejection); ++time) {
    db.fs.FailCall(1);
    rejection = db.Write("up", {{time, 1}}).status;
  }
  EXPECT_THAT(rejection, FailsWith(absl::StatusCode::kUnavailable, "data/wal"));
  EXPECT_THAT(std::string(rejection.message()), testing::Not(testing::HasSubstr("memory")));
  db.fs.FailCall(0);
  db.RunPeriodicTasks();
  db.Put("up", {{1000, 1}});
}

using DamagedBlock = DbTest;

TEST_F(DamagedBlock, OnlyTheQueriesThatNeedItFailAndCompactionWorksAroundIt) {
  ASSERT_OK(db.Open());
  for (Timestamp time = 1; time <= 6; ++time) db.PutAndFlush("up", {{time, 1}});
  const std::string path = db.Files("blocks")[1];
  ASSERT_OK(db.fs.FlipByte(path, 0));
  ASSERT_OK(db.Open());
  EXPECT_THAT(db.TryRead("up"), FailsWith(absl::StatusCode::kDataLoss, path));
  EXPECT_THAT(db->Maintain(), FailsWith(absl::StatusCode::kDataLoss, path));
  db.RunPeriodicTasks(kHourMs);
  EXPECT_EQ(db->stats().blocks, 3);
  EXPECT_THAT(db.TryRead("up", {2, 2}), FailsWith(absl::StatusCode::kDataLoss, path));
  EXPECT_EQ(db.Read("up", {3, 6}).size(), 4);
}

using Opening = DbTest;

TEST_F(Opening, OneProcessAtATimeHasTheFolder) {
  ASSERT_OK(db.Open());
  EXPECT_THAT(Db::Open({db.fs, db.clock, db.commits}, db.options),
              FailsWith(absl::StatusCode::kFailedPrecondition, "locked"));
  EXPECT_THAT(db.Verify(), FailsWith(absl::StatusCode::kFailedPrecondition, "locked"));
  db.Kill();
  EXPECT_OK(db.Open());
}

// Three flushes later, with a restart after each.
std::string PutBackAnOlderManifest(TestDb& db) {
  EXPECT_OK(db.Open());
  db.PutAndFlush("up", {{1, 1}});
  const std::string older = Must(io::ReadFile(db.fs, "data/MANIFEST"));
  for (const Timestamp time : {10 * kDayMs, 20 * kDayMs, 30 * kDayMs}) {
    EXPECT_OK(db.Open());
    db.PutAndFlush("up", {{time, 1}});
  }
  db.Close();
  std::string newest = Must(io::ReadFile(db.fs, "data/MANIFEST"));
  EXPECT_OK(io::ReplaceFile(db.fs, "data", "MANIFEST", older));
  return newest;
}

TEST_F(Opening, ARefusedStartChangesNothing) {
  const std::string newest = PutBackAnOlderManifest(db);
  const uint64_t written = db.fs.counters().bytes_written;
  EXPECT_THAT(db.Open(), FailsWith(absl::StatusCode::kDataLoss, "is missing"));
  EXPECT_EQ(db.fs.counters().bytes_written, written);
  ASSERT_OK(io::ReplaceFile(db.fs, "data", "MANIFEST", newest));
  ASSERT_OK(db.Open());
  EXPECT_EQ(db.Read("up").size(), 4);
}

TEST_F(Opening, ABlockThatNothingAccountsForIsSetAsideAndComesBackWithItsManifest) {
  ASSERT_OK(db.Open());
  db.PutAndFlush("up", {{1, 1}});
  const auto manifest_of_snapshot = [&] {
    const std::string name = Must(db->CreateSnapshot(/*skip_head=*/false));
    return Must(io::ReadFile(db.fs, "data/snapshots/" + name + "/MANIFEST"));
  };
  const std::string older = manifest_of_snapshot();
  db.Put("up", {{10 * kDayMs, 2}});
  const std::string newer = manifest_of_snapshot();
  db.Close();
  ASSERT_OK(io::RemoveTree(db.fs, "data/wal"));
  ASSERT_OK(RemoveWalMark(db.fs, "data"));

  ASSERT_OK(io::ReplaceFile(db.fs, "data", "MANIFEST", older));
  ASSERT_OK(db.Open());
  EXPECT_EQ(db.Files("set-aside").size(), 1);
  db.Close();
  ASSERT_OK(io::ReplaceFile(db.fs, "data", "MANIFEST", newer));
  ASSERT_OK(db.Open());
  EXPECT_EQ(db.Read("up"), Points({{1, 1}, {10 * kDayMs, 2}}));
  EXPECT_THAT(db.Files("set-aside"), testing::IsEmpty());
}

TEST_F(Opening, WhatACrashLeavesOfReplacedAndPartialBlocksIsRemoved) {
  ASSERT_OK(db.Open());
  for (Timestamp time = 1; time <= 6; ++time) db.PutAndFlush("up", {{time, 1}});
  std::shared_ptr<const storage::Queryable> reader = db->Pin();
  db.RunPeriodicTasks();
  ASSERT_OK(db.fs.Create("data/blocks/partial.block.tmp").status());
  ASSERT_OK(db.fs.CopyTree("data", "crashed"));
  reader.reset();
  db.options.dir = "crashed";
  ASSERT_GT(db.Files("blocks").size(), 2);
  ASSERT_OK(db.Open());
  EXPECT_EQ(db.Files("blocks").size(), 1);
  EXPECT_TRUE(absl::IsNotFound(db.fs.List("crashed/set-aside").status()));
}

TEST_F(Opening, AHeadKeepsItsAgeAcrossRestarts) {
  ASSERT_OK(db.Open());
  for (int restarts = 0; restarts < 4; ++restarts) {
    EXPECT_EQ(db->stats().blocks, 0);
    db.Put("up", {{db.clock.NowMs(), 1}});
    db.RunPeriodicTasks(30 * kMinuteMs);
    db.Kill();
    ASSERT_OK(db.Open());
  }
  EXPECT_EQ(db->stats().blocks, 1);
}

TEST_F(Opening, BlocksWithoutAManifestAreLeftAlone) {
  ASSERT_OK(db.Open());
  db.PutAndFlush("up", {{1, 1}});
  db.Close();
  ASSERT_OK(db.fs.Remove("data/MANIFEST"));
  EXPECT_THAT(db.Open(), FailsWith(absl::StatusCode::kDataLoss, "MANIFEST is missing"));
  EXPECT_EQ(db.Files("blocks").size(), 1);
}

}  // namespace
}  // namespace millrace::db
