#include "db/tools/rebuild.h"

#include "base/text.h"
#include "db/testing/db_fixture.h"
#include "io/files.h"

namespace millrace::db {
namespace {

class Rebuilding : public DbTest {
 protected:
  static RepairReport LoseManifestAndRepair(TestDb& on) {
    EXPECT_OK(on.fs.Remove("data/MANIFEST"));
    return Must(RepairDataDir(on.fs, on.clock, "data"));
  }
};

TEST_F(Rebuilding, TheLatestWriteWinsThoughAMergeOfEarlierOnesIsNewer) {
  ASSERT_OK(db.Open());
  db.PutAndFlush("a", {{1, 1}, {2, 1}});
  db.PutAndFlush("a", {{1, 2}});
  ASSERT_OK(db->Delete({SelectorOf("a")}, {2, 2}));
  ASSERT_OK(db->CleanTombstones());  // Rewrites the first block.
  db.Put("a", {{3, 3}});
  const std::string id = db->store_id();
  db.LosePower();
  ASSERT_OK(db.fs.Remove("data/MANIFEST"));
  EXPECT_THAT(db.Open(), FailsWith(absl::StatusCode::kDataLoss, "millrace repair data"));
  const RepairReport report = Must(RepairDataDir(db.fs, db.clock, "data"));
  EXPECT_EQ(report.rebuilt->blocks, 2);
  EXPECT_TRUE(report.rebuilt->has_wal);
  EXPECT_FALSE(report.replaced_wal);
  EXPECT_TRUE(Must(db.Verify()).damaged.empty());
  ASSERT_OK(db.Open());
  EXPECT_EQ(db.Read("a"), Points({{1, 2}, {3, 3}}));
  EXPECT_EQ(db->store_id(), id);
}

TEST_F(Rebuilding, SaysThatTheWalIsMissing) {
  ASSERT_OK(db.Open());
  db.PutAndFlush("a", {{1, 1}});
  db.LosePower();
  for (const std::string& path : db.Files(kWalDir)) ASSERT_OK(db.fs.Remove(path));
  EXPECT_FALSE(LoseManifestAndRepair(db).rebuilt.value().has_wal);
}

TEST_F(Rebuilding, ABlockThatAReadHeldThroughTwoRewritesStaysReplaced) {
  ASSERT_OK(db.Open());
  for (const Timestamp time : {1, 2, 3, 4}) db.PutAndFlush("a", {{time, 1}});
  std::shared_ptr<const storage::Queryable> held = db->Pin();
  ASSERT_OK(db->Delete({SelectorOf("a")}, {1, 1}));
  db.RunPeriodicTasks();
  for (int i = 0; i < 8; ++i) db.PutAndFlush("a", {{5, i}});
  db.RunPeriodicTasks();
  ASSERT_EQ(db->stats().blocks, 1);
  db.fs.CutPowerAtCall(1);
  held.reset();
  db.LosePower();
  const RebuildReport rebuilt = LoseManifestAndRepair(db).rebuilt.value();
  EXPECT_EQ(rebuilt.blocks, 1);
  EXPECT_GE(rebuilt.replaced_blocks, 4);
  ASSERT_OK(db.Open());
  EXPECT_EQ(db.Read("a"), Points({{2, 1}, {3, 1}, {4, 1}, {5, 7}}));
  EXPECT_EQ(db.Files(kSetAsideDir).size(), rebuilt.replaced_blocks);
}

TEST_F(Rebuilding, ARuinedManifestIsKeptAndTheNextStartDeletesNothing) {
  ASSERT_OK(db.Open());
  db.PutAndFlush("a", {{kNow - 9 * kDayMs, 1}, {kNow, 2}});
  db.Close();
  ASSERT_OK(io::ReplaceFile(db.fs, "data", kManifestName, "ruined"));
  const RepairReport report = Must(RepairDataDir(db.fs, db.clock, "data"));
  EXPECT_EQ(Must(io::ReadFile(db.fs, report.kept_in + "/MANIFEST")), "ruined");
  db.options.retention.keep_ms = kDayMs;
  db.options.end_retention_grace = true;
  ASSERT_OK(db.Open());
  db.RunPeriodicTasks(kHourMs);
  EXPECT_EQ(db.CountStored("a"), 2);
}

TEST_F(Rebuilding, TheWalStandsInForADamagedBlockOfTheLastFlush) {
  ASSERT_OK(db.Open());
  db.PutAndFlush("a", {{kNow - 9 * kDayMs, 1}, {kNow, 2}});
  db.Close();
  ASSERT_OK(db.fs.FlipByte(db.Files("blocks").front(), 10));
  EXPECT_EQ(LoseManifestAndRepair(db).removed_blocks.size(), 1);
  ASSERT_OK(db.Open());
  EXPECT_EQ(db.Read("a").size(), 2);
}

TEST_F(Rebuilding, AnotherStoresBlockIsLeftOut) {
  for (const char* dir : {"other", "data"}) {
    db.options.dir = dir;
    ASSERT_OK(db.Open());
    db.PutAndFlush(dir, {{1, 1}});
    db.clock.Advance(1);
  }
  db.Close();
  const std::string name = Must(db.fs.List("other/blocks")).at(0).name;
  ASSERT_OK(db.fs.Link(BlockPath("other", name), BlockPath("data", name)));
  EXPECT_THAT(LoseManifestAndRepair(db).rebuilt->foreign_blocks,
              testing::ElementsAre(BlockPath("data", name)));
  ASSERT_OK(db.Open());
  EXPECT_EQ(db.Read("data").size(), 1);
  EXPECT_EQ(db.Read("other").size(), 0);
}

TEST_F(Rebuilding, AnotherProgramsDirectoryIsLeftAsItIs) {
  ASSERT_OK(io::MakeDirs(db.fs, "data/wal"));
  ASSERT_OK(io::ReplaceFile(db.fs, "data/wal", "00000000", "theirs"));
  EXPECT_THAT(RepairDataDir(db.fs, db.clock, "data"),
              FailsWith(absl::StatusCode::kNotFound, "neither blocks nor"));
  EXPECT_EQ(Must(db.fs.List("data")).size(), 1);
}

TEST_F(Rebuilding, DeletesHoldAndSpareWhatWasWrittenAfterThem) {
  ASSERT_OK(db.Open());
  db.PutAndFlush("a", {{1, 1}, {2, 1}});
  db.Put("a", {{3, 1}});
  ASSERT_OK(db->Delete({SelectorOf("a")}, {2, 9}));
  db.PutAndFlush("a", {{4, 2}});
  db.Put("a", {{5, 2}, {10, 2}});
  ASSERT_OK(db->Delete({SelectorOf("a")}, {10, 10}));
  db.Put("a", {{6, 3}});
  db.LosePower();
  EXPECT_EQ(LoseManifestAndRepair(db).rebuilt.value().deletes, 2);
  ASSERT_OK(db.Open());
  EXPECT_EQ(db.Read("a"), Points({{1, 1}, {4, 2}, {5, 2}, {6, 3}}));
}

TEST_F(Rebuilding, AHeadThatWasDeletedWholeIsNotReplayed) {
  ASSERT_OK(db.Open());
  db.Put("a", {{1, 1}});
  ASSERT_OK(db->Delete({SelectorOf("a")}, {}));
  ASSERT_OK(db->Flush());  // Writes no block, and ends the tombstone.
  ASSERT_EQ(db->stats().tombstones, 0);
  db.LosePower();
  LoseManifestAndRepair(db);
  ASSERT_OK(db.Open());
  EXPECT_EQ(db.Read("a"), Points());
}

TEST_F(Rebuilding, SaysThatTheDeletesAreUnknownIfTheirRecordIsLostToo) {
  ASSERT_OK(db.Open());
  db.PutAndFlush("a", {{1, 1}});
  db.Close();
  ASSERT_OK(db.fs.Remove("data/DELETES"));
  EXPECT_EQ(LoseManifestAndRepair(db).rebuilt.value().deletes, std::nullopt);
}

}  // namespace
}  // namespace millrace::db
