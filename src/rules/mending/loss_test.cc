// Mending must keep the results whose inputs are gone, and still mend the others.

#include "db/tools/repair.h"
#include "io/files.h"
#include "model/testing/label_text.h"
#include "rules/testing/test_rules.h"

namespace millrace::rules {
namespace {

class LostInputs : public ::testing::Test, public TestRules {
 protected:
  static constexpr Timestamp kFirst = db::TestDb::kStart;
  static constexpr const char* kDeltas = R"(d{__delta__="counter"})";
  static constexpr const char* kGauge = R"(g{__delta__="gauge"})";

  std::string ValueAt(std::string_view name, int64_t minute) {
    const ShownValues shown = Ask(name, kFirst + minute * kMinuteMs);
    return shown.empty() ? "none" : shown.begin()->second;
  }
  void Resume() {
    Start();
    Pass(kMinuteMs);
  }
  // Four minutes in which the rule `a` is 6, of which x{lost="1"} gives 5.
  void RecordFromTwoSeries() {
    LoadGroup("{record: a, expr: sum(x)}, {record: b, expr: sum(y)}");
    Start();
    db.Put(R"(x{lost="1"})", {{kFirst, 5}});
    PassWith("x", 1, 4 * kMinuteMs);
    ASSERT_EQ(ValueAt("a", 2), "6");
  }
  // Replica 0 has x = 1 and comes back after a pause, so for a while replica 1's x = 2 is shown.
  void RecordFromAPair() {
    LoadGroup("{record: a, expr: 'sum(last_over_time(x[20s]))'}");
    Start();
    for (int scrape = 0; scrape < 40; ++scrape) {
      if (scrape < 4 || scrape >= 12) db.Put(R"(x{replica="0"})", {{now(), 1}});
      PassWith(R"(x{replica="1"})", 2, 15 * kSecondMs);
    }
    Pass(kMinuteMs);
    ASSERT_EQ(ValueAt("a", 6), "2");
  }
};

TEST_F(LostInputs, ARollupOutlivesARepairAndAnAlertKeepsItsState) {
  LoadGroup("{record: a, expr: sum(x)}, {alert: A, expr: vector(1), for: 1h}");
  Start();
  db.PutAndFlush(R"(x{lost="1"})", {{kFirst, 5}});
  const std::string block = db.Files("blocks").at(0);
  PassWith("x", 1, 4 * kMinuteMs);
  ASSERT_EQ(ValueAt("a", 2), "6");
  const Timestamp active_at = alerts("A").at(0).active_at;
  Stop();
  ASSERT_OK(db.fs.Remove(block));
  ASSERT_OK(db::RepairDataDir(db.fs, db.clock, "data").status());
  Resume();
  ASSERT_EQ(ValueAt("sum(x)", 2), "1");
  EXPECT_EQ(ValueAt("a", 2), "6");
  EXPECT_EQ(alerts("A").at(0).active_at, active_at);

  // Only the first start gives up the past.
  PassWith("x", 1, 2 * kMinuteMs);
  db.Put(R"(x{late="1"})", {{kFirst + 5 * kMinuteMs, 2}});
  Crash();
  Resume();
  EXPECT_EQ(ValueAt("a", 2), "6");
  EXPECT_EQ(ValueAt("a", 6), "3");
}

TEST_F(LostInputs, ARollupOutlivesInputsThatVanishUnheard) {
  LoadGroup("{record: a, expr: sum(x)}, {record: b, expr: sum(x) or vector(0)}");
  Start();
  PassWith("x", 1, 4 * kMinuteMs);
  Stop();
  RemoveUnheard("x");
  Resume();
  EXPECT_EQ(ValueAt("a", 2), "1");
  EXPECT_EQ(ValueAt("b", 2), "1");
}

TEST_F(LostInputs, ADeleteWithoutAMetricNameStopsOnlyTheRulesThatReadItsSeries) {
  LoadGroup("{record: a, expr: sum(x)}, {record: b, expr: sum(y)}");
  Start();
  db.Put(R"(x{job="old"})", {{kFirst, 5}});
  PassWith("x", 1, 4 * kMinuteMs);
  ASSERT_OK(db->Delete({SelectorOf(R"({job="old"})")}, {}));
  for (const char* series : {R"(x{late="1"})", "y"}) db.Put(series, {{kFirst + kMinuteMs, 2}});
  Pass(kMinuteMs);
  EXPECT_EQ(ValueAt("a", 2), "6");
  EXPECT_EQ(ValueAt("b", 2), "2");
}

TEST_F(LostInputs, ARollupOfTotalsOutlivesTheDeleteOfEarlierDeltas) {
  options.replica_labels.clear();
  LoadGroup("{record: a, expr: sum(d)}", "interval: 1m");
  Start();
  PassWith(kDeltas, 1, 12 * kMinuteMs);
  const std::string before = ValueAt("a", 10);
  ASSERT_NE(before, "none");
  ASSERT_OK(db->Delete({SelectorOf("d")}, {.max = kFirst + 2 * kMinuteMs}));
  Stop();
  Resume();
  EXPECT_EQ(ValueAt("a", 10), before);
}

TEST_F(LostInputs, ARollupOfTotalsOutlivesTheExpiryOfEarlierDeltas) {
  options.replica_labels.clear();
  db.options.retention = {.rules = {{SelectorOf("d"), 12 * kMinuteMs}}};
  LoadGroup("{record: a, expr: sum(d)}", "interval: 1m");
  Start();
  PassWith(kDeltas, 1, 12 * kMinuteMs);
  const std::string before = ValueAt("a", 10);
  ASSERT_NE(before, "none");
  PassWith(kDeltas, 1, 2 * kMinuteMs);
  Stop();
  Resume();
  EXPECT_EQ(ValueAt("a", 10), before);
}

TEST_F(LostInputs, ARollupOutlivesTheDeleteOfSomeOfItsInputs) {
  RecordFromTwoSeries();
  ASSERT_OK(db->Delete({SelectorOf(R"(x{lost="1"})")}, {}));
  Crash();
  Resume();
  EXPECT_EQ(ValueAt("a", 2), "6");
}

TEST_F(LostInputs, ARollupOutlivesADeleteThatItsLedgerHasMissed) {
  for (const bool cleans : {false, true}) {
    TestRules rules;
    rules.LoadGroup("{record: a, expr: sum(x)}");
    rules.Start();
    rules.db.Put(R"(x{lost="1"})", {{kFirst, 5}});
    rules.PassWith("x", 1, 4 * kMinuteMs);
    rules.Stop();
    rules.db.options.observer = nullptr;
    ASSERT_OK(rules.db.Open());
    ASSERT_OK(rules.db->Delete({SelectorOf(R"(x{lost="1"})")}, {}));
    if (cleans) {
      ASSERT_OK(rules.db->CleanTombstones());
    }
    rules.Start();
    rules.Pass(kMinuteMs);
    EXPECT_EQ(rules.Ask("a", kFirst + 2 * kMinuteMs).begin()->second, "6") << cleans;
  }
}

TEST_F(LostInputs, TheRetentionBySizeIsNotTakenForAMissedDelete) {
  db.options.retention = {.max_bytes = 1};
  RecordFromTwoSeries();
  db.PutAndFlush("old", {{kFirst - 30 * kDayMs, 1}});
  db.Put("old", {{kFirst - 31 * kDayMs, 1}});
  ASSERT_OK(db->Maintain());
  ASSERT_NE(db::MarkOf(*db->Pin())->size_cutoff, kMinTime);
  ASSERT_OK(db->CleanTombstones());
  PassWith("x", 1, kMinuteMs);
  db.Put("y", {{kFirst + 3 * kMinuteMs, 3}});
  Stop();
  Resume();
  EXPECT_EQ(ValueAt("b", 4), "3");
}

TEST_F(LostInputs, ARollupOutlivesAServedFileAndOtherRulesAreStillMended) {
  served_files = {{"first", "x"}, {"second", "y"}};
  RecordFromTwoSeries();
  db.Put("y", {{kFirst, 3}});
  Stop();
  RemoveUnheard(R"(x{lost="1"})");
  served_files = {{"added", ""}, {"second", "y"}};
  Resume();
  EXPECT_EQ(ValueAt("a", 2), "6");
  EXPECT_EQ(ValueAt("b", 2), "3");
}

TEST_F(LostInputs, ARollupOfAPairOutlivesTheDeleteOfEarlierSamples) {
  RecordFromAPair();
  ASSERT_OK(db->Delete({SelectorOf("x")}, {.max = kFirst + 4 * kMinuteMs}));
  Stop();
  Resume();
  EXPECT_EQ(ValueAt("a", 6), "2");
}

TEST_F(LostInputs, ARollupOfAPairOutlivesTheExpiryOfEarlierSamples) {
  RecordFromAPair();
  Stop();
  db.options.retention = {.rules = {{SelectorOf("x"), 6 * kMinuteMs}}};
  Resume();
  EXPECT_EQ(ValueAt("a", 6), "2");
}

TEST_F(LostInputs, ARollupOfAShardIsMendedAndOutlivesTheLossOfAReplicasSeries) {
  constexpr const char* kReplica = R"({prometheus_replica="prometheus-k-shard-1-0",i="lost"})";
  options.replica_labels = {"prometheus_replica"};
  LoadGroup(R"({record: a, expr: 'sum(x{prometheus_replica="prometheus-k-shard-1"})'},
               {record: b, expr: 'sum(y{prometheus_replica="prometheus-k-shard-1"})'})");
  Start();
  for (const std::string name : {"x", "y"})
    db.Put(name + R"({prometheus_replica="prometheus-k-shard-1-1"})", {{kFirst, 1}});
  Pass(3 * kMinuteMs);
  for (const std::string name : {"x", "y"}) db.Put(name + kReplica, {{kFirst, 5}});
  Pass(kMinuteMs);
  ASSERT_EQ(ValueAt("a", 2), "6");
  ASSERT_OK(db->Delete({SelectorOf(std::string("x") + kReplica)}, {}));
  Stop();
  db.options.retention = {.rules = {{SelectorOf(std::string("y") + kReplica), kMinuteMs}}};
  Resume();
  EXPECT_EQ(ValueAt("a", 2), "6");
  EXPECT_EQ(ValueAt("b", 2), "6");
}

TEST_F(LostInputs, ARollupOfAGaugeOutlivesTheDeleteOfADeltaOfAnEarlierDay) {
  LoadGroup("{record: a, expr: sum(g)}");
  Start();
  db.Put(kGauge, {{kFirst - 3 * kDayMs, 100}});
  PassWith(kGauge, 1, 4 * kMinuteMs);
  const std::string before = ValueAt("a", 2);
  ASSERT_OK(db->Delete({SelectorOf("g")}, {.max = kFirst - 2 * kDayMs}));
  Stop();
  Resume();
  EXPECT_EQ(ValueAt("a", 2), before);
}

TEST_F(LostInputs, ARollupOfAGaugeIsMendedUntilOneOfItsDeltasExpires) {
  db.options.retention = {.rules = {{SelectorOf("g"), 4 * kDayMs}}};
  LoadGroup("{record: a, expr: sum(g)}");
  Start();
  PassWith(kGauge, 1, 4 * kMinuteMs);
  const int first = std::stoi(ValueAt("a", 2));
  db.Put(kGauge, {{kFirst - 3 * kDayMs, 100}});
  Pass(kMinuteMs);
  ASSERT_EQ(ValueAt("a", 2), std::to_string(first + 100));
  Stop();
  db.options.retention.rules[0].keep_ms = 2 * kDayMs;
  Resume();
  EXPECT_EQ(ValueAt("a", 2), std::to_string(first + 100));
}

TEST(ProvisionalSteps, AreCheckedWithinAMinuteUntilTheyHaveSettled) {
  const Grid grid = {.interval_ms = kHourMs};
  Backlog backlog;
  backlog.NoteProvisional(0, 0);
  for (Timestamp now = kMinuteMs; now < kHourMs; now += kMinuteMs) {
    backlog.Recheck(now, grid, now);
    const bool is_checked = !std::exchange(backlog.unverified, {}).empty();
    EXPECT_EQ(is_checked, now <= 17 * kMinuteMs) << now;
  }
}

}  // namespace
}  // namespace millrace::rules
