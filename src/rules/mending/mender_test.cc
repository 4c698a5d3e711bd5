#include "base/text.h"
#include "io/files.h"
#include "model/testing/label_text.h"
#include "rules/testing/test_rules.h"

namespace millrace::rules {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Pair;

constexpr Timestamp kBegin = db::TestDb::kStart;

class Mending : public ::testing::Test, public TestRules {
 protected:
  // Ten minutes in which x is 1.
  void StartWithHistory(std::string_view rules) {
    LoadGroup(rules);
    Start();
    PassWith("x", 1, 10 * kMinuteMs);
  }
  void Restart() {
    Crash();
    Start();
    Pass(kMinuteMs);
  }
  std::string Difference(std::string_view name) {
    return FirstDifference(rule(name), {kBegin, rule(name).state->begun});
  }
  std::string ValueAt(std::string_view name, int64_t minute) {
    const ShownValues shown = Ask(name, kBegin + minute * kMinuteMs);
    return shown.empty() ? "none" : shown.begin()->second;
  }
  void PutLate(int64_t minute, double value, std::string_view series = R"(x{late="1"})") {
    db.Put(series, {{kBegin + minute * kMinuteMs, value}});
    Pass(kMinuteMs);
  }
};

TEST_F(Mending, ALateSampleChangesTheRuleAndThoseThatReadIt) {
  StartWithHistory(
      "{record: a, expr: sum(x)}, {record: b, expr: 'max_over_time(a[2m])'}, "
      "{record: low, expr: a < 2}, {record: high, expr: a > 2}");
  PutLate(1, 5);
  EXPECT_EQ(ValueAt("b", 3), "6");
  EXPECT_EQ(ValueAt("low", 3), "none");
  for (const char* name : {"a", "b", "low", "high"}) EXPECT_EQ(Difference(name), "");
}

TEST_F(Mending, TimelySamplesAndOtherMetricsLeaveNothingToDo) {
  StartWithHistory("{record: a, expr: sum(x)}, {record: b, expr: a}");
  for (int i = 0; i < 10; ++i) {
    db.Put("x", {{now(), 1}});
    db.Put("other", {{kBegin + kMinuteMs, 1}});
    db.clock.Advance(15 * kSecondMs);
    manager->RunDue();
    manager->Tick();
    ASSERT_THAT(registry.Format(), HasSubstr("millrace_rule_mend_pending_steps 0\n"));
  }
}

TEST_F(Mending, AnOutageIsFilledInAsFarAsTheWindowReaches) {
  options.mend_window_ms = 20 * kMinuteMs;
  StartWithHistory("{record: a, expr: 'vector(time())'}");
  Stop();
  db.clock.Advance(kHourMs);
  Start();
  Pass(kMinuteMs);
  EXPECT_EQ(FirstDifference(rule("a"), {now() - 19 * kMinuteMs, now() - kMinuteMs}), "");
  EXPECT_EQ(ValueAt("a", 45), "none");
}

TEST_F(Mending, ALateWriteJustBeforeACrashIsNotForgotten) {
  StartWithHistory("{record: a, expr: sum(x)}");
  db.Put(R"(x{late="1"})", {{kBegin + kMinuteMs, 5}});
  Restart();
  EXPECT_EQ(ValueAt("a", 3), "6");
}

TEST_F(Mending, ChangesOfUnknownSeriesReachEveryRule) {
  StartWithHistory("{record: a, expr: sum(x)}");
  storage::BatchBuilder unheard;
  db::AddContents(db::ContentsOf(R"(x{late="1"})", {{kBegin + kMinuteMs, 5}}), unheard);
  db->WriteUnobserved(unheard.batch(), [](const storage::WriteResult&) {});
  Pass(kMinuteMs);
  ASSERT_EQ(ValueAt("a", 3), "1");
  manager->AfterNewBlocks({kBegin, kBegin + kMinuteMs});
  Pass(kMinuteMs);
  EXPECT_EQ(ValueAt("a", 3), "6");
}

TEST_F(Mending, ALateDeltaOfAGaugeChangesItsTotalOnLaterDays) {
  constexpr const char* kGauge = R"(g{__delta__="gauge"})";
  LoadGroup("{record: a, expr: sum(g)}");
  Start();
  PassWith(kGauge, 1, 3 * kMinuteMs);
  Pass(20 * kMinuteMs, kMinuteMs);  // Until no step is checked again by itself.
  const int before = std::stoi(ValueAt("a", 2));
  PutLate(-3 * 24 * 60, 100, kGauge);
  EXPECT_EQ(ValueAt("a", 2), Cat(before + 100));

  // The same in a peer's block.
  const Timestamp time = kBegin - 5 * kDayMs;
  storage::BatchBuilder unheard;
  db::AddContents(db::ContentsOf(kGauge, {{time, 1000}}), unheard);
  db->WriteUnobserved(unheard.batch(), [](const storage::WriteResult&) {});
  manager->AfterNewBlocks({time, time});
  Pass(kMinuteMs);
  EXPECT_EQ(ValueAt("a", 2), Cat(before + 1100));
}

TEST_F(Mending, ASeriesOfTheSameNameThatWasSentStays) {
  StartWithHistory("{record: a, expr: x}");
  const Timestamp step = rule("a").group.grid.FirstFrom(kBegin + 2 * kMinuteMs);
  db.Put(R"(a{sent="1"})", {{step, 7}});
  db.Put(R"(a{late="1"})", {{step + 1, 8}});
  db.Put("a", {{step + 1, 9}});
  PutLate(1, 5);
  Restart();
  EXPECT_THAT(db.Read(R"(a{sent="1"})"), ElementsAre(Pair(step, 7)));
  EXPECT_THAT(db.Read(R"(a{late="1"})", {.max = step + kMinuteMs}), ElementsAre(Pair(step + 1, 8)));
  EXPECT_THAT(db.Read(R"(a{late="",sent=""})", {step, step + 1}),
              ElementsAre(Pair(step, 1), Pair(step + 1, 9)));
}

TEST_F(Mending, ARuleLeavesTheSamplesOfItsSibling) {
  StartWithHistory("{record: a, expr: x > 1}, {record: a, expr: x <= 1}");
  PassWith("x", 2, 2 * kMinuteMs);
  PassWith("x", 1, 2 * kMinuteMs);
  Restart();
  for (const auto& [time, value] : db.Read("a")) EXPECT_NE(ToBits(value), kStaleMarker);
}

TEST_F(Mending, AnEditedOrNewRuleChangesNoHistory) {
  StartWithHistory("{record: a, expr: sum(x)}");
  LoadGroup("{record: a, expr: sum(x) * 10}, {record: new, expr: sum(x)}");
  PassWith("x", 1, 5 * kMinuteMs);
  PutLate(8, 5);
  Restart();
  EXPECT_EQ(ValueAt("a", 9), "1");
  EXPECT_EQ(ValueAt("new", 9), "none");
  EXPECT_EQ(ValueAt("a", 11), "60");
}

TEST_F(Mending, ARollupOutlivesTheDeleteOfItsInputsAndADeletedOneStaysDeleted) {
  StartWithHistory("{record: a, expr: sum(x)}, {record: gone, expr: '1'}, {record: b, expr: y}");
  ASSERT_OK(db->Delete({SelectorOf("x"), SelectorOf("gone")}, {}));
  ASSERT_OK(db->CleanTombstones());
  Restart();
  PutLate(1, 5);
  EXPECT_EQ(ValueAt("a", 3), "1");
  EXPECT_EQ(ValueAt("gone", 3), "none");
  PutLate(1, 5, "y");
  EXPECT_EQ(ValueAt("b", 3), "5");
  PutLate(11, 7);
  EXPECT_EQ(ValueAt("a", 12), "7");
}

TEST_F(Mending, ARollupOutlivesTheExpiryOfItsInputsEvenIfTheRetentionGrows) {
  options.replica_labels.clear();
  db.options.retention = {.keep_ms = 6 * kMinuteMs,
                          .rules = {{SelectorOf(R"({__name__=~"a|y"})")}}};
  StartWithHistory("{record: a, expr: sum(x)}, {record: 'y', expr: a}");
  Restart();
  EXPECT_EQ(ValueAt("a", 2), "1");
  EXPECT_EQ(ValueAt("y", 2), "1");

  // An unheard delete stands in for the compaction that frees the expired samples.
  db.options.retention.keep_ms = 0;
  Stop();
  RemoveUnheard("x", {.max = kBegin + 4 * kMinuteMs});
  Start();
  Pass(kMinuteMs);
  EXPECT_EQ(ValueAt("a", 2), "1");
}

TEST_F(Mending, TheRetentionOfOtherSeriesDoesNotHinderIt) {
  db.options.retention = {.rules = {{SelectorOf("other"), kMinuteMs}}};
  StartWithHistory("{record: a, expr: sum(x)}");
  PutLate(1, 5);
  EXPECT_EQ(ValueAt("a", 3), "6");
}

TEST_F(Mending, AStepAtWhichTheExpressionFailsIsLeftAndTheOthersAreMended) {
  StartWithHistory("{record: a, expr: 'sum(x) * on() last_over_time(y[1m])'}");
  db.Put(R"(y{i="2"})", {{kBegin + 3 * kMinuteMs, 2}});
  for (const int minute : {1, 2, 3, 4, 5})
    db.Put(R"(y{i="1"})", {{kBegin + minute * kMinuteMs, minute}});
  Pass(kMinuteMs);
  EXPECT_EQ(ValueAt("a", 4), "2");
  EXPECT_EQ(ValueAt("a", 5), "4");
}

TEST_F(Mending, ARuleThatReadsItselfIsLeftAlone) {
  StartWithHistory("{record: a, expr: (a or vector(0)) + sum(x)}, {record: b, expr: a + sum(x)}");
  EXPECT_FALSE(rule("a").mends);
  const std::string before = ValueAt("a", 3);
  PutLate(1, 5);
  EXPECT_EQ(ValueAt("a", 3), before);
  EXPECT_EQ(Difference("b"), "");
}

TEST_F(Mending, ANegativeOffsetIsMendedByTimelySamples) {
  StartWithHistory("{record: a, expr: x offset -2m}");
  PassWith("x", 2, 3 * kMinuteMs);
  Pass(kMinuteMs);
  EXPECT_EQ(Difference("a"), "");
}

TEST_F(Mending, ADamagedStateFileEndsTheMendingOfThePast) {
  StartWithHistory("{record: a, expr: sum(x)}");
  Stop();
  ASSERT_OK(db.fs.FlipByte("data/RULES", 14));
  Start();
  PutLate(1, 5);
  EXPECT_EQ(ValueAt("a", 3), "1");
  EXPECT_OK(last("a").status);
}

TEST(StateFiles, StaySmallAndKeepTheLastValues) {
  io::SimFileSystem fs(1);
  ASSERT_OK(io::MakeDirs(fs, "data"));
  StateFile file(fs, "data", nullptr);
  ASSERT_TRUE(Must(file.Load()));
  ASSERT_OK(file.Sync());
  EXPECT_THAT(Must(fs.List("data")), IsEmpty());
  file.Put("removed", "x");
  for (int i = 0; i < 100; ++i) {
    file.Put("key", Cat(i, std::string(20'000, ' ')));
    ASSERT_OK(file.Save());
  }
  file.Put("removed", "");
  ASSERT_OK(file.Sync());
  EXPECT_LT(fs.used_bytes(), 400'000);
  fs.PowerLoss();
  StateFile again(fs, "data", nullptr);
  ASSERT_TRUE(Must(again.Load()));
  EXPECT_EQ(again.Get("key").substr(0, 3), "99 ");
  EXPECT_EQ(again.Get("removed"), "");
}

TEST(StateFiles, APowerCutAmidUnsyncedRecordsIsNoDamage) {
  for (uint64_t seed = 1; seed <= 20; ++seed) {
    io::SimFileSystem fs(seed);
    ASSERT_OK(io::MakeDirs(fs, "data"));
    StateFile file(fs, "data", nullptr);
    file.Put("synced", "yes");
    ASSERT_OK(file.Sync());
    for (int i = 0; i < 200; ++i) {
      file.Put("saved", Cat(i, std::string(50, ' ')));
      ASSERT_OK(file.Save());
    }
    fs.PowerLoss();
    StateFile again(fs, "data", nullptr);
    EXPECT_TRUE(Must(again.Load()));
    EXPECT_EQ(again.Get("synced"), "yes");
  }
}

}  // namespace
}  // namespace millrace::rules
