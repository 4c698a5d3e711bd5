#include "base/text.h"
#include "db/catalog/stray_blocks.h"
#include "peers/store/series_scan.h"
#include "peers/testing/pair_fixture.h"

namespace millrace::peers {
namespace {

using ::testing::IsEmpty;

TEST_F(Pair, ADeleteReachesANodeThatWasAwayAndSparesLaterWrites) {
  ASSERT_OK(cluster.StartAll());
  for (db::TestDb* db : {&a(), &b()}) db->Put(R"(m{key="hunter2"})", {{kOld, 1}, {kOld + 1, 2}});
  Cut();
  b().Put(R"(only_here{key="hunter2"})", {{kOld, 1}});
  Delete(a(), R"({key="hunter2"})");
  b().Put(R"(m{key="hunter2"})", {{kOld + 1, 3}});
  Heal();
  for (db::TestDb* db : {&a(), &b()})
    EXPECT_EQ(db->Read(R"({key="hunter2"})"), Points({{kOld + 1, 3}}));
}

TEST_F(Pair, OnlyAnUnconfirmedDeleteOutlastsCleanTombstones) {
  ASSERT_OK(cluster.StartAll());
  for (db::TestDb* db : {&a(), &b()}) db->Put(R"(m{key="hunter2"})", {{kOld, 1}});
  Cut();
  Delete(a(), R"({key="hunter2"})");
  ASSERT_OK(cluster.Settle());
  ASSERT_OK(a()->CleanTombstones());
  EXPECT_EQ(cluster[0].node->status().unconfirmed_deletes, 1);
  EXPECT_TRUE(HoldsText(a(), "data/peers/deletes", "hunter2"));
  Heal();
  ASSERT_OK(b()->CleanTombstones());
  for (db::TestDb* db : {&a(), &b()}) EXPECT_FALSE(HoldsText(*db, "data", "hunter2"));
}

TEST_F(Pair, CleanTombstonesCoversADeleteThatAPeerHasJustTaken) {
  ASSERT_OK(cluster.StartAll());
  for (db::TestDb* db : {&a(), &b()}) db->Put(R"(m{key="hunter2"})", {{kOld, 1}});
  Delete(a(), R"({key="hunter2"})");
  for (db::TestDb* db : {&b(), &a()}) ASSERT_OK((*db)->CleanTombstones());
  Heal();
  for (db::TestDb* db : {&a(), &b()}) EXPECT_FALSE(HoldsText(*db, "data", "hunter2"));
}

TEST_F(Pair, CleanTombstonesCoversADamagedBlockOfTheTimesOfWriting) {
  ASSERT_OK(cluster.StartAll());
  a().Put(R"(m{key="hunter2"})", {{kOld, 1}});
  cluster.Advance(kHourMs);
  ASSERT_OK(cluster[0].node->Maintain());
  const std::vector<std::string> blocks = a().Files("peers/written/blocks");
  ASSERT_EQ(blocks.size(), 1);
  ASSERT_OK(a().fs.FlipByte(blocks[0], 10));
  Heal();
  ASSERT_EQ(cluster[0].node->status().mended_blocks, 1);
  Delete(a(), "m");
  Heal();
  ASSERT_OK(a()->CleanTombstones());
  EXPECT_THAT(Must(db::ListUntouchedCopies(a().fs, "data/peers/written")), IsEmpty());
}

TEST_F(Pair, DeletedMetadataDoesNotComeBack) {
  ASSERT_OK(cluster.StartAll());
  ASSERT_OK(db::WriteAndWait(*a(), db::ContentsOf("m", {{kOld, 1}}), {{"m"}}).status);
  Heal();
  Delete(a(), "m");
  ASSERT_OK(cluster.StartAll());
  Heal();
  for (db::TestDb* db : {&a(), &b()}) EXPECT_THAT(Must((*db)->ReadMetadata({})), IsEmpty());
}

TEST_F(Pair, ARestoredBackupBringsNothingDeletedBack) {
  ASSERT_OK(cluster.StartAll());
  b().Put(R"(m{job="x"})", {{kOld, 1}});
  b().Put(R"(m{job="x",pod="1"})", {{kOld, 2}});
  b().Put(R"(other{unrelated="1"})", {{kOld, 3}});
  Heal();
  const std::string snapshot = Must(b()->CreateSnapshot(/*skip_head=*/false));
  Delete(a(), R"(m{pod=""})");
  Heal();
  ASSERT_EQ(cluster[0].node->status().unconfirmed_deletes, 0);
  cluster.Stop(1);
  b().options.dir = "data/snapshots/" + snapshot;
  ASSERT_OK(cluster.Start(1));
  ASSERT_EQ(b().Read("m").size(), 2);
  Heal();
  for (db::TestDb* db : {&a(), &b()}) EXPECT_EQ(db->Read("m"), Points({{kOld, 2}}));
  // Not a matcher for each label name of the store.
  const auto view = AsView(b()->Pin());
  EXPECT_EQ(view->version().manifest.tombstones.at(0).deletion->any_of.at(0).size(), 3);
}

TEST_F(Pair, ARestoredNodeDoesNotRepeatADeleteOnALaterImport) {
  a().options.retention.keep_ms = kDayMs;
  ASSERT_OK(cluster.StartAll());
  for (db::TestDb* db : {&a(), &b()}) db->Put("up", {{cluster.now_ms(), 1}});
  b().Put("m", {{kOld, 1}});
  Delete(a(), "m");
  Heal();
  b().Put("m", {{kOld, 2}});
  ASSERT_OK(cluster.Restore(1, Must(cluster.BackUp(1))));
  ASSERT_OK(cluster.Start(1));
  Heal();
  EXPECT_EQ(b().Read("m"), Points({{kOld, 2}}));
  EXPECT_EQ(SeenBy(1).repaired.deletes, 0);
}

TEST_F(Pair, ARestoredNodePassesOnADeleteThatNoPeerHasHeardOf) {
  for (const bool cleans : {false, true}) {
    ASSERT_OK(cluster.StartAll());
    for (db::TestDb* db : {&a(), &b()}) db->Put(R"(m{key="hunter2"})", {{kOld, 1}});
    if (!cleans) b().Put(R"(only_here{key="hunter2"})", {{kOld, 1}});
    Cut();
    Delete(a(), R"({key="hunter2"})");
    if (cleans) {
      ASSERT_OK(a()->CleanTombstones());
    }
    const TestCluster::Backup backup = Must(cluster.BackUp(0));
    EXPECT_EQ(backup.at("MANIFEST").find("hunter2") == std::string::npos, cleans);
    ASSERT_OK(cluster.Restore(0, backup));
    ASSERT_OK(cluster.Start(0));
    Heal();
    for (db::TestDb* db : {&a(), &b()}) EXPECT_THAT(db->Read(R"({key="hunter2"})"), IsEmpty());
  }
}

TEST_F(Pair, ALongListOfDeletedSeriesComesBackFromAPeer) {
  for (size_t node = 0; node < 2; ++node) cluster[node].options.hashes_in_manifest = 0;
  ASSERT_OK(cluster.StartAll());
  for (db::TestDb* db : {&a(), &b()}) db->Put("m", {{kOld, 1}});
  const TestCluster::Backup old = Must(cluster.BackUp(1));
  Delete(a(), "m");
  Heal();
  a().Put("m", {{kOld + 1, 2}});
  ASSERT_OK(cluster.Restore(0, Must(cluster.BackUp(0))));
  ASSERT_OK(cluster.Start(0));
  Heal();
  EXPECT_EQ(SeenBy(0).repaired.samples, 0);
  ASSERT_OK(cluster.Restore(1, old));
  ASSERT_OK(cluster.Start(1));
  Heal();
  for (db::TestDb* db : {&a(), &b()}) EXPECT_EQ(db->Read("m"), Points({{kOld + 1, 2}}));
}

TEST_F(Pair, AnOldBackupCatchesUpWithManyDeletesAtOnce) {
  ASSERT_OK(cluster.StartAll());
  for (int i = 0; i < 6; ++i) b().Put(Cat("m", i % 3, R"({job="x",i=")", i, R"("})"), {{kOld, i}});
  const TestCluster::Backup old = Must(cluster.BackUp(1));
  Heal();
  for (int i = 1; i < 8; ++i) Delete(a(), Cat(R"({i=")", i, R"("})"));
  Heal();
  ASSERT_OK(cluster.Restore(1, old));
  ASSERT_OK(cluster.Start(1));
  Heal();
  for (db::TestDb* db : {&a(), &b()}) EXPECT_EQ(db->Read(R"({job="x"})"), Points({{kOld, 0}}));
  EXPECT_EQ(AsView(b()->Pin())->version().manifest.last_tombstone, 5);
}

TEST_F(Pair, ADeleteSparesALiveSampleThatAPeerGetsAfterIt) {
  ASSERT_OK(cluster.StartAll());
  for (const bool is_cut : {false, true}) {
    cluster.Advance(kHourMs);
    const Timestamp sent = cluster.now_ms();
    b().Put("m", {{sent - 2 * kSecondMs, 1}});
    if (is_cut) Cut();
    ASSERT_OK(a()->Delete({SelectorOf("m")}, {}));
    EXPECT_EQ(cluster.now_ms() - sent, is_cut ? kLiveWindowMs + 1 : 1);
    b().Put("m", {{sent - kSecondMs, 2}});
    Heal();
    for (db::TestDb* db : {&a(), &b()}) EXPECT_EQ(db->Read("m"), Points({{sent - kSecondMs, 2}}));
  }
}

TEST_F(Pair, ADeleteOfOldTimesWaitsForNoPeer) {
  ASSERT_OK(cluster.StartAll());
  Cut();
  const int64_t sent_ms = cluster.now_ms();
  ASSERT_OK(a()->Delete({SelectorOf("m")}, {.max = sent_ms - kMinuteMs}));
  EXPECT_EQ(cluster.now_ms(), sent_ms);
}

TEST_F(Pair, ADifferenceOfTheClocksDoesNotMoveADelete) {
  b().clock.Advance(20 * kSecondMs);
  ASSERT_OK(cluster.StartAll());
  for (const auto& [deletes, writes] : {std::pair(&a(), &b()), std::pair(&b(), &a())}) {
    writes->Put("m", {{kOld, 1}});
    ASSERT_OK((*deletes)->Delete({SelectorOf("m")}, {}));
    writes->Put("m", {{kOld + 1, 2}});
    Heal();
    for (db::TestDb* db : {&a(), &b()}) EXPECT_EQ(db->Read("m"), Points({{kOld + 1, 2}}));
  }
}

TEST_F(Pair, CleanTombstonesCoversABlockThatPeersHaveMended) {
  ASSERT_OK(cluster.StartAll());
  for (db::TestDb* db : {&a(), &b()}) db->PutAndFlush("m", {{kOld, 1}});
  ASSERT_OK(a().fs.FlipByte(a().Files("blocks").front(), 10));
  Heal();
  ASSERT_EQ(Must(db::ListUntouchedCopies(a().fs, "data")).size(), 1);
  Delete(a(), "m");
  ASSERT_OK(a()->CleanTombstones());
  EXPECT_THAT(Must(db::ListUntouchedCopies(a().fs, "data")), IsEmpty());
}

// Each call of the disk in turn is the last one, while a delete must spare a sample.
TEST(PeerCrash, ADeleteThatIsCutShortIsFinishedAndLosesNothing) {
  constexpr Timestamp kOld = db::TestDb::kStart - kDayMs;
  bool was_cut = true;
  for (uint64_t call = 1; was_cut; call += 3) {
    TestCluster cluster(2, call);
    ASSERT_OK(cluster.StartAll());
    cluster[1].db.Put("m", {{kOld, 1}});
    cluster.Advance(10);
    ASSERT_OK(cluster[0].db->Delete({SelectorOf("m")}, {}));
    cluster.Advance(10);
    cluster[1].db.Put("m", {{kOld + 1, 2}});
    cluster[1].db.fs.CutPowerAtCall(call);
    cluster[1].node->Compare().IgnoreError();
    was_cut = !cluster.IsUp(1);
    cluster.LosePower(1);
    ASSERT_OK(cluster.Start(1));
    ASSERT_OK(cluster.Settle(/*rounds=*/2));
    for (size_t node = 0; node < 2; ++node)
      ASSERT_EQ(cluster[node].db.Read("m"), Points({{kOld + 1, 2}})) << call;
  }
}

}  // namespace
}  // namespace millrace::peers
