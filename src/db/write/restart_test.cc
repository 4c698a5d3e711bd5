// Starts that take writes before the replay, use a head's image, or are short of memory.

#include "base/text.h"
#include "db/catalog/manifest.h"
#include "db/limits/memory_guard.h"
#include "db/testing/db_fixture.h"
#include "io/files.h"
#include "model/testing/label_text.h"

namespace millrace::db {
namespace {

using ::testing::IsEmpty;
using ::testing::SizeIs;

class RestartTest : public DbTest {
 protected:
  std::vector<std::string> Images() {
    std::vector<std::string> paths = db.Files(kWalDir);
    std::erase_if(paths, [](const std::string& path) { return !path.ends_with(".image"); });
    return paths;
  }

  // Fills many segments of the WAL.
  void WriteMuch() {
    for (int round = 0; round < 100; ++round) db.Put("much", {{kNow - 1000 + round, 1}});
  }

  uint64_t BytesReadByAStart() {
    db.Kill();
    const uint64_t before = db.fs.counters().bytes_read;
    EXPECT_OK(db.Open());
    return db.fs.counters().bytes_read - before;
  }
};

TEST_F(RestartTest, AWriteBeforeTheReplayWinsOverOlderOnesAndSurvivesAPowerLoss) {
  db.options.sync = SyncMode::kInterval;
  ASSERT_OK(db.Open());
  db.Put("m", {{kNow - 1, 1}, {kNow, 1}});
  ASSERT_OK(db.OpenForWrites());
  db.Put("m", {{kNow, 2}});
  db.LosePower();
  ASSERT_OK(db.OpenForWrites());
  db.Put("m", {{kNow + 1, 3}});
  ASSERT_OK(db->Replay());
  const Points all = {{kNow - 1, 1}, {kNow, 2}, {kNow + 1, 3}};
  EXPECT_EQ(db.Read("m"), all);
  EXPECT_EQ(db->stats().closed_heads, 2);
  db.RunPeriodicTasks();
  EXPECT_EQ(db->stats().closed_heads, 0);
  EXPECT_EQ(db.Read("m"), all);
}

TEST_F(RestartTest, WithoutSuchAWriteTheLastHeadStaysOpen) {
  ASSERT_OK(db.Open());
  db.Put("m", {{kNow, 1}});
  ASSERT_OK(db.Open());
  db.Put("m", {{kNow + 1, 2}});
  EXPECT_EQ(db->stats().closed_heads, 0);
  EXPECT_EQ(db->stats().head_samples, 2);
}

// Only the replay shows that the clock is behind. A 400 would make the sender drop the sample.
TEST_F(RestartTest, AWriteThatOlderDataCouldBearOnWaitsForTheReplay) {
  ASSERT_OK(db.Open());
  db.Put("m", {{kNow, 1}});
  db.clock.Advance(-kDayMs);
  ASSERT_OK(db.OpenForWrites());
  EXPECT_TRUE(absl::IsUnavailable(db.Write("m", {{kNow + 1, 1}}).status));

  db.clock.Advance(kDayMs);
  db.options.series_rules.limits.series = 1;
  ASSERT_OK(db.OpenForWrites());
  EXPECT_TRUE(absl::IsUnavailable(db.Write("intruder", {{kNow, 1}}).status));
  ASSERT_OK(db->Replay());
  EXPECT_EQ(db.Write("intruder", {{kNow, 1}}).rejections.total(), 1);
  db.Put("m", {{kNow + 1, 1}});
}

TEST_F(RestartTest, DamageThatOnlyTheReplayFindsRemovesNothing) {
  ASSERT_OK(db.Open());
  WriteMuch();
  db.Close();
  ASSERT_OK(db.fs.FlipByte(db.Files(kWalDir).front(), 4096 + 20));
  ASSERT_OK(io::ReplaceFile(db.fs, "data/blocks", "stray.block", "samples"));
  ASSERT_OK(db.OpenForWrites());
  EXPECT_THAT(db->Replay(), FailsWith(absl::StatusCode::kDataLoss, "millrace repair"));
  EXPECT_THAT(db.Files(kBlocksDir), SizeIs(1));
}

TEST_F(RestartTest, AnImageSparesAStartMostOfTheWal) {
  ASSERT_OK(db.Open());
  WriteMuch();
  const uint64_t without = BytesReadByAStart();
  ASSERT_OK(db->SaveHeadImage());
  db.Put("later", {{kNow, 2}});
  EXPECT_LT(BytesReadByAStart(), without / 2);
  db.Put("much", {{kNow, 3}});
  EXPECT_THAT(db.Read("much"), SizeIs(101));
  EXPECT_EQ(db.Read("later"), (Points{{kNow, 2}}));
  EXPECT_EQ(db->stats().head_series, 2);
  ASSERT_OK(db->SaveHeadImage());
  EXPECT_THAT(Images(), SizeIs(1));
  ASSERT_OK(db->Flush());
  EXPECT_THAT(Images(), IsEmpty());
}

TEST_F(RestartTest, AnImageIsSavedOnlyOnceEnoughIsWritten) {
  db.options.head_image_wal_bytes = 2000;
  ASSERT_OK(db.Open());
  db.Put("m", Noise(kNow - 5000, 1, 100));
  ASSERT_OK(db->SaveHeadImage());
  EXPECT_THAT(Images(), IsEmpty());
  db.Put("m", Noise(kNow - 4000, 1, 200));
  ASSERT_OK(db->SaveHeadImage());
  const std::vector<std::string> first = Images();
  EXPECT_THAT(first, SizeIs(1));
  db.Put("m", Noise(kNow - 3000, 1, 100));
  ASSERT_OK(db->SaveHeadImage());
  EXPECT_EQ(Images(), first);
}

TEST_F(RestartTest, AnImageWithAnyByteDamagedIsDropped) {
  ASSERT_OK(db.Open());
  const Points points = Noise(kNow - 100, 1, 3);
  db.Put("m", points);
  for (uint64_t offset = 0;; offset += 3) {
    ASSERT_OK(db->SaveHeadImage());
    const std::string path = Images().at(0);
    if (offset >= Must(db.fs.OpenForReading(path))->size()) break;
    ASSERT_OK(db.fs.FlipByte(path, offset));
    ASSERT_OK(db.Open());
    ASSERT_THAT(Images(), IsEmpty()) << offset;
    ASSERT_EQ(db.Read("m"), points);
  }
}

TEST_F(RestartTest, AnImageThatIsAheadOfTheWalIsDropped) {
  ASSERT_OK(db.Open());
  db.Put("m", {{kNow, 1}});
  ASSERT_OK(db.fs.CopyTree("data", "older"));
  db.Put("other", {{kNow, 2}});
  ASSERT_OK(db->SaveHeadImage());
  const std::string image = Images().at(0);
  ASSERT_OK(db.fs.Link(image, Cat("older", image.substr(db.options.dir.size()))));
  db.Close();
  db.options.dir = "older";
  ASSERT_OK(db.Open());
  EXPECT_THAT(Images(), IsEmpty());
  EXPECT_THAT(db.Read("other"), IsEmpty());
}

TEST_F(RestartTest, CleanTombstonesLeavesNoImageOfADeletedSeries) {
  ASSERT_OK(db.Open());
  db.Put(R"(m{token="hunter2"})", {{kNow, 1}});
  ASSERT_OK(db->SaveHeadImage());
  EXPECT_THAT(Must(io::ReadFile(db.fs, Images().at(0))), ::testing::HasSubstr("hunter2"));
  ASSERT_OK(db->Delete({SelectorOf("m")}, {}));
  ASSERT_OK(db->CleanTombstones());
  db.LosePower();
  EXPECT_THAT(Images(), IsEmpty());
}

TEST_F(RestartTest, AWalTooLargeForTheMemoryLimitIsFlushedInPartsWhereverThePowerFails) {
  ASSERT_OK(db.Open());
  for (int round = 0; round < 2; ++round) {
    for (int i = 0; i < 3; ++i) db.Put(Cat("m{i='", i, "'}"), {{kNow, round}, {kNow + round, i}});
    ASSERT_OK(db->Delete({SelectorOf(Cat("m{i='", round, "'}"))}, {}));
  }
  db.Put("m{i='1'}", {{kNow, 7}});
  const Points all = db.Read("m");
  db.Close();
  ASSERT_OK(db.fs.CopyTree("data", "before"));

  MemoryGuard memory(/*limit_bytes=*/1 << 10);
  for (uint64_t call = 1;; call += 5) {
    ASSERT_OK(io::RemoveTree(db.fs, "data"));
    ASSERT_OK(db.fs.SyncDir("."));
    ASSERT_OK(db.fs.CopyTree("before", "data"));
    db.options.memory = &memory;
    db.fs.CutPowerAtCall(call);
    const bool opened = db.Open().ok() && !db.fs.power_is_cut();
    db.LosePower();
    db.options.memory = nullptr;
    ASSERT_OK(db.Open());
    ASSERT_EQ(db.Read("m"), all) << call;
    if (opened) break;
    db.Close();
  }
  EXPECT_EQ(db->stats().head_samples, 0);
  EXPECT_GT(db->stats().blocks, 3);
}

}  // namespace
}  // namespace millrace::db
