#include "peers/node.h"

#include "base/testing/status_matchers.h"
#include "base/text.h"
#include "peers/store/series_scan.h"
#include "peers/testing/pair_fixture.h"

namespace millrace::peers {
namespace {

using ::testing::HasSubstr;
using ::testing::IsEmpty;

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
  EXPECT_TRUE(cluster[1].has_gap) << "the peer may only be restarting";
  cluster.Advance(2 * kMinuteMs);
  ASSERT_OK(cluster[1].node->Compare());
  EXPECT_FALSE(cluster[1].has_gap);
}

TEST_F(Pair, OfTwoEmptyNodesThatRefuseEachOtherOnlyTheFirstServes) {
  cluster[1].options.group = "typo";
  ASSERT_OK(cluster.StartAll());
  for (int round = 0; round < 2; ++round) {
    Heal();
    EXPECT_FALSE(cluster[0].has_gap);
    EXPECT_TRUE(cluster[1].has_gap);
    cluster.Advance(kHourMs);
  }
}

TEST(PeerTrio, APeerThatHangsHoldsUpTheOthersOnceAndBriefly) {
  TestCluster cluster(3);
  ASSERT_OK(cluster.StartAll());
  ASSERT_OK(cluster.Settle());
  cluster[2].db.Put("m", {{cluster.now_ms() - kDayMs, 1}});
  cluster.hung = {1};
  const int64_t began_ms = cluster.now_ms();
  for (int round = 0; round < 4; ++round) ASSERT_OK(cluster[0].node->Compare());
  EXPECT_EQ(cluster.now_ms() - began_ms, 30 * kSecondMs);
  EXPECT_EQ(cluster[0].db.Read("m").size(), 1);
  EXPECT_EQ(cluster[0].node->status().peers[0].state, PeerState::kUnreachable);

  cluster.hung.clear();
  ASSERT_OK(cluster[0].node->Compare());
  EXPECT_EQ(cluster[0].node->status().peers[0].state, PeerState::kInSync);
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

TEST_F(Pair, NodesWithOtherRetentionRulesFetchNothingAgainAfterARestart) {
  b().options.retention.rules = {{SelectorOf("brief"), kDayMs}};
  ASSERT_OK(cluster.StartAll());
  a().Put("brief", Noise(kOld, 3000, kMinuteMs));
  a().Put("kept", Noise(kOld, 3000, kMinuteMs));
  a().Put("up", {{cluster.now_ms(), 1}});
  Heal();
  Heal();
  ASSERT_OK(cluster.StartAll());
  Delete(a(), "anything");
  cluster.bytes_moved = 0;
  Heal();
  EXPECT_LT(cluster.bytes_moved, 12'000);
  EXPECT_EQ(b().CountStored("brief"), 0);

  b().options.retention.rules.clear();
  ASSERT_OK(cluster.Start(1));
  Heal();
  EXPECT_EQ(b().Read("brief").size(), 3000);
}

TEST_F(Pair, ASampleThatCameDuringAComparisonIsFetchedOnceItIsLost) {
  ASSERT_OK(cluster.StartAll());
  for (db::TestDb* db : {&a(), &b()}) db->PutAndFlush("m", {{kOld, 1}});
  Heal();
  a().Put("m", {{kOld + 1, 2}});
  int replies = 0;  // The fifth has the cells, so the digests are known by then.
  cluster.on_reply = [&](std::string&) {
    if (++replies == 5) b().PutAndFlush("m", {{kOld + 1, 2}});
  };
  for (int round = 0; round < 4; ++round) ASSERT_OK(cluster[1].node->Compare());
  ASSERT_EQ(SeenBy(1).repaired.samples, 0);
  ASSERT_OK(b().fs.FlipByte(b().Files("blocks").back(), 10));
  ASSERT_OK(cluster.Start(1));
  Heal();
  EXPECT_EQ(b().Read("m").size(), 2);
}

TEST_F(Pair, TheSizeLimitCoversTheTimesOfWriting) {
  constexpr uint64_t kLimit = 600'000;
  a().options.retention.max_bytes = kLimit;
  a().options.wal = {.first_segment_bytes = 4 << 10, .max_segment_bytes = 8 << 10};
  ASSERT_OK(cluster.Start(0));
  // Each series has one sample in each partition, so its record is as large as it is.
  for (int partition = 0; partition < 12; ++partition) {
    storage::StoreContents contents;
    for (int series = 0; series < 600; ++series) {
      contents.merge(db::ContentsOf(Cat(R"(m{id=")", random(), random(), random(), R"("})"),
                                    {{kOld + partition * 8 * kDayMs, 1}}));
    }
    ASSERT_OK(db::WriteAndWait(*a(), contents).status);
    cluster.Advance(kHourMs);
    ASSERT_OK(a()->Flush());
    for (int round = 0; round < 2; ++round) {
      ASSERT_OK(cluster[0].node->Maintain());
      a().RunPeriodicTasks();
    }
  }
  ASSERT_OK(cluster[0].node->Maintain());
  uint64_t bytes = 0;
  for (const char* part : {"blocks", "wal", "peers/written/blocks", "peers/written/wal"}) {
    for (const io::DirEntry& file : Must(a().fs.List(Cat("data/", part)))) bytes += file.size;
  }
  EXPECT_LE(bytes, kLimit);
  EXPECT_GT(bytes, kLimit / 2);
}

TEST_F(Pair, ABackfillIsLeftToItsSenderForAWhile) {
  for (size_t node = 0; node < 2; ++node) cluster[node].options.backfill_samples = 10;
  ASSERT_OK(cluster.StartAll());
  Heal();
  a().Put("missed", {{kOld, 1}, {kOld + 9 * kDayMs, 2}});
  int rounds = 0;
  for (; b().Read("missed").size() < 2 && rounds < 20; ++rounds) {
    cluster.Advance(10 * kSecondMs);
    for (db::TestDb* db : {&a(), &b()}) db->Put(Cat("m", rounds), Noise(kOld, 10, kMinuteMs));
    ASSERT_OK(cluster[1].node->Compare());
    EXPECT_THAT(b().Read("missed"), ::testing::Not(IsEmpty()));
  }
  EXPECT_EQ(rounds, 9);
}

TEST_F(Pair, ACorrectionWinsAmongMoreSeriesThanANodeCanRemember) {
  ASSERT_OK(cluster.StartAll());
  cluster.Advance(kMinuteMs);
  const Points corrected = {{cluster.now_ms(), 1}};
  for (int series = 0; series < 200; ++series) {
    for (db::TestDb* db : {&a(), &b()}) db->Put(Cat("m", series), {{cluster.now_ms(), 9}});
  }
  cluster.Advance(kSecondMs);
  for (int series = 0; series < 200; ++series) a().Put(Cat("m", series), corrected);
  Heal();
  for (int series = 0; series < 200; ++series) ASSERT_EQ(b().Read(Cat("m", series)), corrected);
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

}  // namespace
}  // namespace millrace::peers
