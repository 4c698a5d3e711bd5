#include "peers/node.h"

#include "base/testing/status_matchers.h"
#include "base/text.h"
#include "db/catalog/stray_blocks.h"
#include "io/files.h"
#include "peers/store/series_scan.h"
#include "peers/testing/cluster.h"

namespace millrace::peers {
namespace {

using db::Points;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

class Pair : public ::testing::Test {
 protected:
  static constexpr Timestamp kOld = db::TestDb::kStart - 300 * kDayMs;

  db::TestDb& a() { return cluster[0].db; }
  db::TestDb& b() { return cluster[1].db; }
  PeerStatus SeenBy(size_t node) { return cluster[node].node->status().peers.at(0); }
  void Cut() { cluster.cut = {{0, 1}, {1, 0}}; }
  void Heal() {
    cluster.cut.clear();
    ASSERT_OK(cluster.Settle());
  }
  void Delete(db::TestDb& db, std::string_view selector, TimeRange range = {}) {
    cluster.Advance(10);
    ASSERT_OK(db->Delete({SelectorOf(selector)}, range));
    cluster.Advance(10);
  }
  // Random values, which take a page of a block for each few thousand.
  Points Noise(Timestamp first, int count, int64_t step_ms) {
    Points points;
    for (int i = 0; i < count; ++i)
      points.emplace_back(first + i * step_ms, static_cast<double>(random() >> 11));
    return points;
  }
  static bool HoldsText(db::TestDb& db, const std::string& dir, std::string_view text) {
    return std::ranges::any_of(Must(db.fs.List(dir)), [&](const io::DirEntry& entry) {
      const std::string path = io::JoinPath(dir, entry.name);
      return entry.is_dir ? HoldsText(db, path, text)
                          : Must(io::ReadFile(db.fs, path)).find(text) != std::string::npos;
    });
  }

  std::mt19937_64 random{1};
  TestCluster cluster{2};
};

TEST_F(Pair, EachGetsEveryKindOfDataThatTheOtherHas) {
  cluster[0].options.page_samples = 7;
  ASSERT_OK(cluster.StartAll());
  storage::ModelStore all;
  const std::vector<MetricMetadata> help = {{"m", MetricType::kGauge, "help"}, {"n"}};
  for (size_t node = 0; node < 2; ++node) {
    const Timestamp end = cluster.now_ms() - static_cast<int64_t>(node) * 5 * kHourMs;
    const auto contents = storage::RandomContents(random, 5, {end - 4 * kHourMs, end});
    ASSERT_OK(db::WriteAndWait(*cluster[node].db, contents, {help[node]}).status);
    all.Write(contents);
  }
  a().Put("ancient", {{kMinTime, 1}, {-1, 2}});
  all.Write(db::ContentsOf("ancient", {{kMinTime, 1}, {-1, 2}}));
  Heal();
  for (size_t node = 0; node < 2; ++node) {
    EXPECT_EQ(Must(cluster.Read(node)), all.contents);
    EXPECT_EQ(Must(cluster[node].db->ReadMetadata({})), help);
    EXPECT_EQ(SeenBy(node).repaired.metadata, 1);
  }
}

TEST_F(Pair, TheLaterWriteWinsAndATieEndsTheSameOnBoth) {
  ASSERT_OK(cluster.StartAll());
  cluster.Advance(kMinuteMs);
  const Timestamp live = cluster.now_ms() - kSecondMs;
  for (db::TestDb* db : {&a(), &b()}) db->Put("corrected", {{kOld, 9}, {live, 9}});
  a().Put("tie", {{kOld, 1}});
  b().Put("tie", {{kOld, 2}});
  cluster.Advance(kSecondMs);
  a().Put("corrected", {{kOld, 1}, {live, 1}});
  Heal();
  for (db::TestDb* db : {&a(), &b()}) {
    EXPECT_EQ(db->Read("corrected"), Points({{kOld, 1}, {live, 1}}));
    EXPECT_EQ(db->Read("tie"), Points({{kOld, 2}}));
  }
  EXPECT_EQ(SeenBy(0).repaired.ties, 1);
  EXPECT_EQ(SeenBy(1).repaired.replaced, 2);
}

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

TEST_F(Pair, ANodeIsReadyOnceItIsFilledOrFindsItsPeerDown) {
  ASSERT_OK(cluster.StartAll());
  a().Put("m", {{kOld, 1}, {cluster.now_ms(), 2}});
  EXPECT_TRUE(cluster[1].has_gap);
  ASSERT_OK(cluster[1].node->Compare());  // The other is not ready either.
  EXPECT_FALSE(cluster[1].has_gap);
  EXPECT_EQ(b().Read("m"), a().Read("m"));

  cluster.Stop(1);
  ASSERT_OK(cluster[0].node->Compare());
  EXPECT_FALSE(cluster[0].has_gap);
  EXPECT_EQ(SeenBy(0).state, PeerState::kUnreachable);
}

TEST_F(Pair, ABrokenConnectionDoesNotEndARepair) {
  ASSERT_OK(cluster.StartAll());
  b().Put("m", {{kOld, 1}});
  Heal();
  a().Put("m", {{kOld + 1, 2}});
  ASSERT_OK(cluster.Start(1));
  cluster.on_reply = [this](std::string&) { Cut(); };
  ASSERT_OK(cluster[1].node->Repair());
  EXPECT_TRUE(cluster[1].has_gap);
  cluster.on_reply = [](std::string&) {};
  cluster.cut.clear();
  ASSERT_OK(cluster[1].node->Repair());
  EXPECT_FALSE(cluster[1].has_gap);
  EXPECT_EQ(b().Read("m").size(), 2);
}

TEST_F(Pair, AnEmptiedNodeIsNotReadyWhileAServingPeerFailsToFillIt) {
  ASSERT_OK(cluster.StartAll());
  a().PutAndFlush("m", {{kOld, 1}});
  Heal();
  cluster.LoseDisk(1);
  ASSERT_OK(cluster.Start(1));
  int replies = 0;
  cluster.on_reply = [&replies](std::string& reply) { reply.back() ^= ++replies > 1 ? 1 : 0; };
  ASSERT_OK(cluster[1].node->Compare());
  EXPECT_EQ(SeenBy(1).state, PeerState::kFailed);
  EXPECT_TRUE(cluster[1].has_gap);
  Cut();
  ASSERT_OK(cluster[1].node->Compare());
  EXPECT_FALSE(cluster[1].has_gap);
}

// Each turn computes the digests of four days.
class SlowPair : public Pair {
 protected:
  void SetUp() override {
    ASSERT_OK(cluster.StartAll());
    const Points points = Noise(cluster.now_ms() - 60 * kDayMs, 61, kDayMs);
    for (db::TestDb* db : {&a(), &b()}) db->PutAndFlush("m", points);
    Heal();
    for (size_t node = 0; node < 2; ++node) cluster[node].options.turn_ms = 0;
    ASSERT_OK(cluster.StartAll());
    Heal();
  }
  // Returns how many comparisons that took.
  int CompareUntilReady(size_t node) {
    int turns = 0;
    for (; cluster[node].has_gap && turns < 200; ++turns) EXPECT_OK(cluster[node].node->Compare());
    return turns;
  }
};

TEST_F(SlowPair, ANodeRepairsAnOutageAndServesWhileItChecksOldHours) {
  cluster.Stop(1);
  Delete(a(), "anything");
  a().Put("missed", {{cluster.now_ms(), 1}});
  cluster.Advance(3 * kHourMs);
  ASSERT_OK(cluster.Start(1));
  EXPECT_LE(CompareUntilReady(1), 3);
  EXPECT_EQ(b().Read("missed").size(), 1);

  a().Put("missed", {{cluster.now_ms(), 2}});
  ASSERT_OK(cluster.Settle(/*rounds=*/1));
  ASSERT_OK(cluster.Settle(/*rounds=*/1));
  EXPECT_EQ(b().Read("missed").size(), 2);
  EXPECT_NE(SeenBy(1).state, PeerState::kInSync);
  EXPECT_FALSE(cluster[1].has_gap);
}

TEST_F(SlowPair, ANodeThatRestartsWhileItIsFilledWaitsForAllHours) {
  Delete(a(), "anything");
  cluster.LoseDisk(1);
  ASSERT_OK(cluster.Start(1));
  b().Put("m", {{cluster.now_ms(), 1}});
  ASSERT_OK(cluster.Start(1));
  CompareUntilReady(1);
  EXPECT_FALSE(cluster[1].has_gap);
  EXPECT_EQ(b().Read("m").size(), 62);
}

TEST_F(SlowPair, ARestoredNodeThatRepeatsADeleteWaitsForWhatCameAfterIt) {
  const Points again = {{cluster.now_ms() - 59 * kDayMs, 2}};
  a().Put("again", {{again[0].first, 1}});
  Delete(a(), "again");
  a().Put("again", again);
  ASSERT_OK(cluster.Settle(/*rounds=*/40));
  const std::string snapshot = Must(b()->CreateSnapshot(/*skip_head=*/false));
  cluster.Stop(1);
  b().options.dir = "data/snapshots/" + snapshot;
  ASSERT_OK(cluster.Start(1));
  CompareUntilReady(1);
  EXPECT_FALSE(cluster[1].has_gap);
  EXPECT_EQ(b().Read("again"), again);
}

TEST_F(Pair, ARunningNodeStepsBackWhileItCannotCloseAKnownGap) {
  ASSERT_OK(cluster.StartAll());
  Heal();
  a().Put("m", {{kOld, 1}});
  b().fs.SetCapacity(b().fs.used_bytes());
  ASSERT_OK(b()->Tick());
  cluster.Advance(kMinuteMs);
  cluster[1].node->Compare().IgnoreError();
  EXPECT_TRUE(cluster[1].has_gap);
  EXPECT_THAT(SeenBy(1).error, HasSubstr("No space left"));
  Cut();
  cluster[1].node->Compare().IgnoreError();
  EXPECT_FALSE(cluster[1].has_gap);
}

TEST_F(Pair, AnEmptyNodeCopiesWholeBlocksInTheOrderOfTheirWrites) {
  ASSERT_OK(a().Open());
  a().PutAndFlush("m", Noise(kOld, 500, kHourMs));
  a().PutAndFlush("m", {{kOld, 0}});
  a().PutAndFlush("deleted", {{kOld + 100 * kDayMs, 1}});
  ASSERT_OK(a()->Delete({SelectorOf("deleted")}, {.min = kOld + 100 * kDayMs}));
  ASSERT_OK(cluster.StartAll());
  Heal();
  EXPECT_EQ(b()->stats().head_samples, 0);
  EXPECT_EQ(SeenBy(1).state, PeerState::kInSync);
  cluster.LosePower(1);
  EXPECT_THAT(Must(b().Verify()).damaged, IsEmpty());
  ASSERT_OK(cluster.Start(1));
  EXPECT_EQ(Must(cluster.Read(1)), Must(cluster.Read(0)));
}

TEST_F(Pair, EqualNodesReadNoBlockAfterARestartAndOneSampleMovesLittle) {
  ASSERT_OK(cluster.StartAll());
  for (int series = 0; series < 10; ++series) {
    const Points points = Noise(kOld, 2000, 3 * kHourMs);
    for (db::TestDb* db : {&a(), &b()}) db->Put(Cat("m", series), points);
  }
  for (db::TestDb* db : {&a(), &b()}) ASSERT_OK((*db)->Flush());
  Heal();
  ASSERT_OK(cluster.StartAll());
  for (const std::string& block : a().Files("blocks")) ASSERT_OK(a().fs.FlipByte(block, 20));
  cluster.bytes_moved = 0;
  ASSERT_OK(cluster[1].node->Compare());
  EXPECT_EQ(SeenBy(1).state, PeerState::kInSync);
  EXPECT_LT(cluster.bytes_moved, 2000);

  for (const std::string& block : a().Files("blocks")) ASSERT_OK(a().fs.FlipByte(block, 20));
  a().Put("m3", {{kOld + 30 * kDayMs + 1, 1}});
  ASSERT_OK(cluster[1].node->Compare());
  EXPECT_EQ(SeenBy(1).repaired.samples, 1);
  EXPECT_LT(cluster.bytes_moved, 6000);
}

TEST_F(Pair, TheCurrentHourIsReadOnlyIfTheNodesGetDifferentWrites) {
  ASSERT_OK(cluster.StartAll());
  Heal();
  const auto bytes_after_a_write = [&](std::initializer_list<db::TestDb*> targets) {
    for (db::TestDb* db : targets) db->Put("m", {{cluster.now_ms(), 1}});
    cluster.bytes_moved = 0;
    EXPECT_OK(cluster.Settle(/*rounds=*/1));
    return cluster.bytes_moved;
  };
  EXPECT_LT(bytes_after_a_write({&a(), &b()}), 1000);
  EXPECT_GT(bytes_after_a_write({&a()}), 2000);
  EXPECT_EQ(b().Read("m").size(), 2);
}

TEST_F(Pair, ADamagedPageIsMendedOnceAReadMeetsIt) {
  ASSERT_OK(cluster.StartAll());
  for (int series = 0; series < 3; ++series) {
    const Points points = Noise(kOld, 6000, kSecondMs);
    for (db::TestDb* db : {&a(), &b()}) db->Put(Cat("m", series), points);
  }
  ASSERT_OK(a()->Flush());
  a().PutAndFlush("m0", {{kOld, -1}});
  Heal();
  // Behind the second lies the value that it has replaced.
  ASSERT_OK(a().fs.FlipByte(a().Files("blocks").back(), 10));
  ASSERT_THAT(cluster.Read(0), FailsWith(absl::StatusCode::kDataLoss, "damaged"));
  Heal();
  EXPECT_EQ(a().Read("m0", {kOld, kOld}), Points({{kOld, -1}}));

  ASSERT_OK(a().fs.FlipByte(a().Files("blocks").front(), 50'000));
  ASSERT_THAT(cluster.Read(0), FailsWith(absl::StatusCode::kDataLoss, "damaged"));
  Heal();
  EXPECT_EQ(Must(cluster.Read(0)), Must(cluster.Read(1)));
  EXPECT_EQ(cluster[0].node->status().mended_blocks, 2);
  EXPECT_LE(SeenBy(0).repaired.samples, 12'001);
}

TEST_F(Pair, AShorterRetentionNeitherSpreadsNorIsUndone) {
  b().options.retention.keep_ms = kDayMs;
  ASSERT_OK(cluster.StartAll());
  const Points points = {{kOld, 1}, {cluster.now_ms(), 2}};
  a().PutAndFlush("m", points);
  Heal();
  EXPECT_EQ(a().Read("m"), points);
  EXPECT_EQ(b().CountStored("m"), 1);
}

TEST_F(Pair, RepairsPassTheLimitsOnWrites) {
  b().options.late_window_ms = 0;
  b().options.label_limits.max_labels = 1;
  ASSERT_OK(cluster.StartAll());
  a().Put(R"(m{job="x"})", {{kOld, 1}, {cluster.now_ms(), 2}});
  Heal();
  EXPECT_EQ(b().Read("m"), a().Read("m"));
}

TEST_F(Pair, AnotherGroupOrAWrongClockIsRefused) {
  cluster[1].options.group = "staging";
  ASSERT_OK(cluster.StartAll());
  a().Put("m", {{kOld, 1}});
  Heal();
  EXPECT_EQ(SeenBy(1).state, PeerState::kRefused);
  EXPECT_THAT(SeenBy(1).error, HasSubstr("--peer.group"));

  cluster[1].options.group = "default";
  b().clock.Advance(kDayMs);
  ASSERT_OK(cluster.Start(1));
  b().Put("m", {{kOld + 1, 2}});
  Heal();
  EXPECT_THAT(SeenBy(0).error, HasSubstr("clock differs from this node's by 86400 seconds"));
  EXPECT_FALSE(cluster[1].has_gap);
  EXPECT_THAT(b()->Delete({SelectorOf("m")}, {}),
              FailsWith(absl::StatusCode::kUnavailable, "clock"));
  EXPECT_EQ(b().Read("m").size(), 1);

  // What it wrote under that clock does not count as the later write.
  b().clock.Advance(-kDayMs);
  a().Put("m", {{kOld + 1, 3}});
  Heal();
  for (db::TestDb* db : {&a(), &b()}) EXPECT_EQ(db->Read("m"), Points({{kOld, 1}, {kOld + 1, 3}}));
}

TEST_F(Pair, AChangedReplyStoresNothing) {
  ASSERT_OK(cluster.StartAll());
  a().Put("m", {{kOld, 1}});
  cluster.on_reply = [](std::string& reply) { reply[reply.size() - 5] ^= 1; };
  Heal();
  EXPECT_THAT(SeenBy(1).error, HasSubstr("malformed"));
  EXPECT_THAT(b().Read("m"), IsEmpty());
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
