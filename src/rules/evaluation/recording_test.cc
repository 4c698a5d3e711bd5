#include "base/text.h"
#include "rules/testing/test_rules.h"

namespace millrace::rules {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Pair;

class Recording : public ::testing::Test, public TestRules {
 protected:
  // So that what is checked is the work of live evaluation.
  Recording() { options.mend_window_ms = 0; }

  Timestamp LastStep(std::string_view name) const { return rule(name).state->begun; }
};

TEST(Steps, FollowFromTheGroupsNameAndIntervalAlone) {
  // Nodes of different releases must agree, so this number may never change.
  EXPECT_EQ(Grid::Of("g", kMinuteMs).phase_ms, 47895);
  const Grid grid = {.interval_ms = 10, .phase_ms = 3};
  EXPECT_EQ(grid.StepsIn({-8, 22}), (TimeRange{-7, 13}));
  EXPECT_EQ(grid.Count({4, 12}), 0);
  EXPECT_GT(grid.Count({}), 0);
}

TEST_F(Recording, ARuleSeesTheOnesBeforeItAndAGroupTakesOneSync) {
  LoadGroup(
      "{record: a, expr: x * 2, labels: {by: a, gone: ''}}, {record: b, expr: sum(a) + 1}, "
      "{record: c, expr: '7'}");
  Start();
  PassWith(R"(x{gone="soon"})", 1, kMinuteMs);
  PassWith(R"(x{gone="soon"})", 2, 45 * kSecondMs);
  const Timestamp step = LastStep("a");
  EXPECT_THAT(Ask(R"({__name__=~"a|b|c"})", step),
              ElementsAre(Pair(R"(a{by="a"})", "4"), Pair("b", "5"), Pair("c", "7")));
  EXPECT_EQ(FirstDifference(rule("b"), {db::TestDb::kStart, step}), "");
  const uint64_t syncs = db.fs.counters().syncs;
  Pass(15 * kSecondMs);
  EXPECT_EQ(db.fs.counters().syncs, syncs + 1);
}

TEST_F(Recording, ASeriesEndsAtOnceAlsoForTheNextRule) {
  LoadGroup("{record: a, expr: x > 1}, {record: b, expr: a}");
  Start();
  PassWith("x", 2, kMinuteMs);
  ASSERT_THAT(Ask("b", LastStep("b")), ElementsAre(Pair("b", "2")));
  PassWith("x", 0, kMinuteMs);
  EXPECT_EQ(FirstDifference(rule("a"), {db::TestDb::kStart, LastStep("a")}), "");
  EXPECT_EQ(FirstDifference(rule("b"), {db::TestDb::kStart, LastStep("a")}), "");
}

TEST_F(Recording, ASeriesMayPassBetweenRules) {
  LoadGroup("{record: a, expr: x > 1}, {record: a, expr: x <= 1}");
  Start();
  for (const double value : {2, 1, 2}) PassWith("x", value, kMinuteMs);
  for (const auto& [time, value] : db.Read("a")) EXPECT_NE(ToBits(value), kStaleMarker);
  EXPECT_THAT(Ask("a", now()), ElementsAre(Pair("a", "2")));
}

TEST_F(Recording, AFailedRuleWritesNothingAndTheNextStillRuns) {
  LoadGroup(
      "{record: many, expr: x}, {record: same, expr: x, labels: {i: same}}, "
      "{record: range, expr: 'x[1m]'}, {record: fine, expr: sum(x)}",
      "limit: 1");
  Start();
  db.Put(R"(x{i="1"})", {{now(), 1}});
  PassWith(R"(x{i="2"})", 2, kMinuteMs);
  EXPECT_EQ(last("many").status.message(), "exceeded limit of 1 with 2 series");
  EXPECT_THAT(last("same").status.ToString(), HasSubstr("same labelset after applying rule"));
  EXPECT_THAT(last("range").status.ToString(), HasSubstr("not a vector or scalar"));
  EXPECT_THAT(Ask(R"({__name__!="x",__name__=~".+"})", now()), ElementsAre(Pair("fine", "3")));
}

TEST_F(Recording, ARejectedSeriesIsTheErrorOfItsRule) {
  db.options.label_limits.max_labels = 2;
  LoadGroup("{record: fine, expr: '1'}, {record: wide, expr: '1', labels: {a: a, b: b}}");
  Start();
  Pass(kMinuteMs);
  EXPECT_OK(last("fine").status);
  EXPECT_THAT(last("wide").status.ToString(), HasSubstr("not stored: series wide"));
}

TEST_F(Recording, ARemovedRuleOrGroupEndsItsSeriesUnlessItHasMoved) {
  Load(
      "groups: [{name: g, rules: [{record: stays, expr: '1'}, {record: removed, expr: '1'}]}, "
      "{name: h, rules: [{record: gone, expr: '1'}, {record: moved, expr: '1'}]}]");
  Start();
  Pass(kMinuteMs);
  LoadGroup("{record: stays, expr: '2'}, {record: moved, expr: '2'}");
  Pass(15 * kSecondMs + kSecondMs);
  EXPECT_THAT(Ask("removed", now()), IsEmpty());
  Pass(kMinuteMs);
  EXPECT_THAT(Ask(R"({__name__=~".+"})", now()),
              ElementsAre(Pair("moved", "2"), Pair("stays", "2")));
  for (const auto& [time, value] : db.Read("moved")) EXPECT_NE(ToBits(value), kStaleMarker);
  for (const auto& [time, value] : db.Read("stays")) EXPECT_NE(ToBits(value), kStaleMarker);
}

TEST_F(Recording, ATenantsRuleReadsAndWritesOnlyItsOwnSeries) {
  Load(
      "groups: [{name: g, rules: [{record: a, expr: sum(x), labels: {tenant_id: other}}, "
      "{alert: A, expr: sum(x), labels: {seen: '{{ query `sum(x)` | first | value }}'}}]}]",
      "own");
  Start();
  db.Put(R"(x{tenant_id="other"})", {{now(), 10}});
  db.Put("x", {{now(), 100}});
  PassWith(R"(x{tenant_id="own"})", 1, kMinuteMs);
  EXPECT_THAT(Ask("a", now()), ElementsAre(Pair(R"(a{tenant_id="own"})", "1")));
  EXPECT_EQ(sent.at(0).labels, LabelsOf(R"({alertname="A",seen="1",tenant_id="own"})"));
}

TEST_F(Recording, APairCountsOnce) {
  LoadGroup("{record: a, expr: sum(x)}");
  Start();
  db.Put(R"(x{replica="0"})", {{now(), 5}, {now() + 15'000, 5}});
  PassWith(R"(x{replica="1"})", 5, kMinuteMs);
  EXPECT_THAT(Ask("a", now()), ElementsAre(Pair("a", "5")));
}

TEST_F(Recording, StepsThatAreOverAreCountedAsMissedAndAClockMayGoBack) {
  LoadGroup("{record: a, expr: '1'}");
  Start();
  Pass(kMinuteMs);
  Pass(kMinuteMs, /*tick_ms=*/kMinuteMs);
  EXPECT_THAT(registry.Format(), HasSubstr("millrace_rule_group_missed_intervals_total 3\n"));
  db.clock.Advance(-kHourMs);
  Pass(kMinuteMs);
  EXPECT_LE(last("a").at, now());
}

TEST(SlowGroups, LeaveAThreadToTheOthers) {
  const auto plan = std::make_shared<const Plan>(
      GroupsOf("groups: [{name: a}, {name: b}, {name: c}]"), Globals(), Options(), nullptr);
  Schedule schedule(/*max_slow=*/1);
  schedule.Set(plan, 0);
  while (const auto turn = schedule.Take(kMinuteMs))
    schedule.End(*turn, /*was_slow=*/turn->group->spec.name != "c");
  std::string running;
  while (const auto turn = schedule.Take(2 * kMinuteMs)) running += turn->group->spec.name;
  EXPECT_EQ(running.size(), 2);
  EXPECT_THAT(running, HasSubstr("c"));
}

}  // namespace
}  // namespace millrace::rules
