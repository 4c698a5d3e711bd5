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

  std::string ValueAt(std::string_view name, int64_t minute) {
    const ShownValues shown = Ask(name, kFirst + minute * kMinuteMs);
    return shown.empty() ? "none" : shown.begin()->second;
  }
  void Resume() {
    Start();
    Pass(kMinuteMs);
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
  db.options.observer = nullptr;
  ASSERT_OK(db.Open());
  ASSERT_OK(db->Delete({SelectorOf("x")}, {}));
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

TEST(GroupsOfOneName, KeepTheirAlertsWhenAnotherComesBeforeThem) {
  const auto group = [](std::string_view file, std::string_view rule) {
    GroupSpec spec = GroupsOf("groups: [{name: g, rules: [" + std::string(rule) + "]}]").at(0);
    spec.file = file;
    return spec;
  };
  const GroupSpec old = group("b.yml", "{alert: B, expr: vector(1)}");
  const GroupSpec added = group("a.yml", "{alert: A, expr: vector(1)}");
  const Plan before({old}, {}, {}, nullptr);
  const Rule& rule = before.groups()[0].rules[0];
  const Plan reloaded({added, old}, {}, {}, &before);
  EXPECT_EQ(reloaded.groups()[1].rules[0].state, rule.state);
  const Plan restarted({added, old}, {}, {}, nullptr);
  EXPECT_EQ(restarted.groups()[1].rules[0].key, rule.key);
}

}  // namespace
}  // namespace millrace::rules
