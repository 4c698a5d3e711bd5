#include "rules/history/backfill.h"
#include "rules/history/backtest.h"
#include "rules/testing/test_rules.h"

namespace millrace::rules {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::Pair;

class History : public ::testing::Test, public TestRules {
 protected:
  static constexpr TimeRange kPastHour = {db::TestDb::kStart - kHourMs,
                                          db::TestDb::kStart - kMinuteMs};

  // x is 0 for ten minutes, then 1 for ten, and so on.
  History() {
    Start();
    db::Points points;
    for (int minute = 0; minute < 60; ++minute)
      points.emplace_back(kPastHour.min + minute * kMinuteMs, minute / 10 % 2);
    db.Put("x", points);
  }

  const Plan& PlanOf(std::string_view yaml) {
    return plan_.emplace(GroupsOf(yaml), Globals(), options, nullptr);
  }
  absl::StatusOr<BackfillReport> Fill(const Plan& plan, TimeRange times) {
    return Backfill(manager->evaluator(), plan, *db, *db, times, now(), {});
  }

 private:
  std::optional<Plan> plan_;
};

TEST_F(History, ABackfillOrdersChainedRulesAndMayComeInParts) {
  const Plan& plan = PlanOf(
      "groups: [{name: g, rules: [{record: b, expr: 'sum_over_time(a[2m])'}]}, "
      "{name: h, interval: 20s, rules: [{record: a, expr: x > 0}]}]");
  for (Timestamp from = kPastHour.min; from < kPastHour.max; from += 20 * kMinuteMs)
    EXPECT_GT(Must(Fill(plan, {from, from + 20 * kMinuteMs - 1})).samples, 0);
  for (const Rule* one : plan.recording()) EXPECT_EQ(FirstDifference(*one, kPastHour), "");
  EXPECT_EQ(Must(Fill(plan, kPastHour)).samples, 0);
}

TEST_F(History, ABackfillReplacesNothingAndReportsFailedSteps) {
  const Plan& plan = PlanOf("groups: [{name: g, limit: 1, rules: [{record: a, expr: x}]}]");
  const Timestamp step = plan.groups()[0].grid.FirstFrom(kPastHour.min + kMinuteMs);
  db.Put("a", {{step, 7}, {step + 1, 8}});
  db.Put(R"(x{i="2"})", {{kPastHour.min + 30 * kMinuteMs, 1}});
  const BackfillReport report = Must(Fill(plan, kPastHour));
  EXPECT_THAT(db.Read("a", {step, step + 30'000}),
              ElementsAre(Pair(step, 7), Pair(step + 1, 8), Pair(step + 30'000, 0)));
  EXPECT_EQ(report.failed_steps, 20);
  EXPECT_THAT(report.first_problem, FailsWith(absl::StatusCode::kOutOfRange, "exceeded limit"));
}

TEST_F(History, ARateOverASubqueryIsThatOfLiveEvaluationAfterASwitchOfReplicas) {
  db::Points high;
  db::Points low;
  for (int scrape = 0; scrape < 240; ++scrape) {
    const Timestamp time = kPastHour.min + scrape * 15 * kSecondMs;
    if (scrape < 40) high.emplace_back(time, 9000 + scrape);
    low.emplace_back(time + 3 * kSecondMs, scrape);
  }
  db.Put(R"(c{replica="0"})", high);
  db.Put(R"(c{replica="1"})", low);
  // From minute 40 on, the rate is below 40. It is about 1,200 with the shift of minute 10.
  const Plan& plan = PlanOf(
      "groups: [{name: g, interval: 1m, rules: [{record: a, expr: 'rate((c * c)[4m:15s])'}, "
      "{alert: A, expr: 'rate((c * c)[4m:15s]) > 500'}]}]");
  const BacktestReport report =
      Must(Backtest(manager->evaluator(), plan, *db->Pin(), kPastHour, {}));
  ASSERT_FALSE(report.rules.at(0).firings.empty());
  EXPECT_TRUE(report.rules.at(0).firings.back().resolved_at.has_value());
  EXPECT_EQ(Must(Fill(plan, kPastHour)).failed_steps, 0);
  EXPECT_EQ(FirstDifference(*plan.recording()[0], kPastHour), "");
}

TEST_F(History, ABackfillRefusesARuleThatReadsItself) {
  EXPECT_THAT(Fill(PlanOf("groups: [{name: g, rules: [{record: a, expr: a + x}]}]"), kPastHour),
              FailsWith(absl::StatusCode::kInvalidArgument, "its own results"));
}

TEST_F(History, ABacktestSeesNewRecordingRulesAndWritesNothing) {
  const Plan& plan = PlanOf(
      "groups: [{name: g, rules: [{record: a, expr: x > 0}, {record: b, expr: a}, "
      "{alert: A, expr: b, for: 2m, keep_firing_for: 1m}, {alert: Never, expr: b, for: 11m}]}]");
  const BacktestReport report =
      Must(Backtest(manager->evaluator(), plan, *db->Pin(), kPastHour, {}));
  const auto minute = [](Timestamp time) { return (time - kPastHour.min) / kMinuteMs; };
  std::vector<std::vector<int64_t>> minutes;
  for (const Firing& one : report.rules.at(0).firings)
    minutes.push_back({minute(one.active_at), minute(one.fired_at),
                       minute(one.resolved_at.value_or(kPastHour.min))});
  EXPECT_THAT(minutes, ElementsAre(ElementsAre(10, 12, 21), ElementsAre(30, 32, 41),
                                   ElementsAre(50, 52, 0)));
  EXPECT_THAT(report.rules.at(1).firings, IsEmpty());
  EXPECT_THAT(db.Read(R"({__name__!="x"})"), IsEmpty());
}

}  // namespace
}  // namespace millrace::rules
