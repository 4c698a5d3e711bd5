#include "io/files.h"
#include "rules/testing/test_rules.h"

namespace millrace::rules {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::Pair;

class Alerting : public ::testing::Test, public TestRules {
 protected:
  std::string State() const {
    const std::vector<Alert> active = alerts("A");
    return active.empty() ? "none" : std::string(NameOf(active[0].state));
  }
  // Keeps x at `value` until the state changes, and returns how long that took.
  int64_t TimeToChange(double value) {
    const std::string before = State();
    const Timestamp began = now();
    while (State() == before && now() < began + kHourMs) PassWith("x", value, 15 * kSecondMs);
    return now() - began;
  }
};

TEST_F(Alerting, IsPendingThenFiresAndIsSentUntilSoonAfterItIsResolved) {
  LoadGroup(
      "{alert: A, expr: x > 0, for: 1m, labels: {of: '{{ $labels.__name__ }}'}, "
      "annotations: {value: '{{ $value }}'}}",
      "query_offset: 0s");
  options.external_url = "http://here";
  Start();
  TimeToChange(3);
  const Timestamp active_at = alerts("A").at(0).active_at;
  EXPECT_THAT(Ask("ALERTS", now()),
              ElementsAre(Pair(R"(ALERTS{alertname="A", alertstate="pending", of="x"})", "1")));
  EXPECT_THAT(sent, IsEmpty());
  EXPECT_EQ(TimeToChange(4), kMinuteMs);
  EXPECT_THAT(Ask("ALERTS", now()),
              ElementsAre(Pair(R"(ALERTS{alertname="A", alertstate="firing", of="x"})", "1")));
  EXPECT_EQ(db.Read("ALERTS_FOR_STATE").back().second, active_at / kSecondMs);
  ASSERT_EQ(sent.size(), 1);
  EXPECT_EQ(sent[0].annotations, LabelsOf(R"({value="4"})"));
  EXPECT_EQ(sent[0].starts_at_ms, active_at + kMinuteMs);
  EXPECT_EQ(sent[0].ends_at_ms, active_at + 5 * kMinuteMs);
  EXPECT_EQ(sent[0].generator_url, "http://here/#/query?expr=x%20%3E%200");
  PassWith("x", 4, 75 * kSecondMs);
  EXPECT_EQ(sent.size(), 2);

  TimeToChange(0);
  ASSERT_EQ(sent.size(), 3);
  EXPECT_LE(sent[2].ends_at_ms, now());
  EXPECT_THAT(Ask(R"({alertname="A"})", now()), IsEmpty());
  Pass(20 * kMinuteMs, 15 * kSecondMs);
  EXPECT_EQ(sent.size(), 3 + 12);
}

TEST_F(Alerting, KeepsFiringFromTheFirstMissAndAHitResetsThat) {
  LoadGroup("{alert: A, expr: x > 0, keep_firing_for: 1m}", "query_offset: 0s");
  Start();
  PassWith("x", 1, 30 * kSecondMs);
  PassWith("x", 0, 45 * kSecondMs);
  PassWith("x", 1, 15 * kSecondMs);
  EXPECT_EQ(State(), "firing");
  EXPECT_EQ(TimeToChange(0), 75 * kSecondMs);
}

TEST_F(Alerting, TheLimitClearsARulesAlerts) {
  LoadGroup("{alert: A, expr: x}", "limit: 1");
  Start();
  PassWith("x", 1, kMinuteMs);
  ASSERT_EQ(State(), "firing");
  PassWith(R"(x{i="2"})", 1, kMinuteMs);
  EXPECT_EQ(State(), "none");
  EXPECT_EQ(last("A").status.message(), "exceeded limit of 1 with 2 alerts");
}

TEST_F(Alerting, AReloadKeepsItsStateThoughTheExpressionChanges) {
  LoadGroup("{alert: A, expr: x > 0}");
  Start();
  PassWith("x", 5, kMinuteMs);
  const Timestamp active_at = alerts("A").at(0).active_at;
  LoadGroup("{record: first, expr: x}, {alert: A, expr: x > 1, for: 1h}");
  PassWith("x", 5, kMinuteMs);
  EXPECT_EQ(alerts("A").at(0).active_at, active_at);
  EXPECT_EQ(State(), "pending");
}

TEST_F(Alerting, DowntimeDoesNotCountAsTimePending) {
  LoadGroup("{alert: A, expr: x > 0, for: 1m}", "query_offset: 0s");
  Start();
  TimeToChange(1);
  const Timestamp active_at = alerts("A").at(0).active_at;
  for (int crashes = 0; crashes < 2; ++crashes) {
    PassWith("x", 1, 15 * kSecondMs);
    Crash(/*loses_power=*/false);
    db.clock.Advance(10 * kMinuteMs);
    Start();
    EXPECT_EQ(State(), "pending");
  }
  EXPECT_EQ(TimeToChange(1), 30 * kSecondMs);
  EXPECT_EQ(alerts("A").at(0).active_at, active_at);
}

TEST_F(Alerting, AfterAPowerCutItFiresSinceTheSameMomentWhileSendersCatchUp) {
  LoadGroup("{alert: A, expr: x > 0, for: 30s}, {alert: Gone, expr: absent(x)}");
  Start();
  PassWith("x", 1, 3 * kMinuteMs);
  const notifier::Alert before = sent.back();
  ASSERT_EQ(before.labels, LabelsOf(R"({alertname="A"})"));
  Crash();
  db.clock.Advance(kHourMs);
  Start();
  sent.clear();
  Pass(kMinuteMs);
  EXPECT_EQ(State(), "firing");
  EXPECT_EQ(alerts("Gone").at(0).state, AlertState::kPending);
  EXPECT_EQ(sent.at(0).labels, before.labels);
  EXPECT_EQ(sent.at(0).starts_at_ms, before.starts_at_ms);
  EXPECT_GT(sent.at(0).ends_at_ms, now());
  Pass(2 * kMinuteMs);
  EXPECT_EQ(State(), "none");
  EXPECT_EQ(alerts("Gone").at(0).state, AlertState::kFiring);
}

TEST_F(Alerting, AResolutionIsSentAgainAfterACrash) {
  LoadGroup("{alert: A, expr: x > 0}");
  Start();
  TimeToChange(1);
  TimeToChange(0);
  const Timestamp resolved_at = sent.back().ends_at_ms;
  Crash();
  db.clock.Advance(kHourMs);
  Start();
  sent.clear();
  Pass(kMinuteMs);
  EXPECT_EQ(sent.at(0).ends_at_ms, resolved_at);
}

TEST_F(Alerting, AFullDiskDoesNotSilenceIt) {
  LoadGroup("{alert: A, expr: x > 0}");
  Start();
  db.Put("x", {{now(), 1}});
  db.fs.SetCapacity(1);
  Pass(kMinuteMs);
  EXPECT_EQ(sent.size(), 1);
  db.fs.SetCapacity(1 << 30);
  Pass(kSecondMs);
  Crash();
  Start();
  EXPECT_EQ(State(), "firing");
}

TEST_F(Alerting, LateSamplesRaiseNoAlertForThePast) {
  LoadGroup("{record: a, expr: x}, {alert: A, expr: a > 1}");
  Start();
  PassWith("x", 0, 5 * kMinuteMs);
  db.Put("x", {{now() - 3 * kMinuteMs, 9}});
  PassWith("x", 0, kMinuteMs);
  EXPECT_THAT(Ask("max_over_time(a[1h])", now()), ElementsAre(Pair("{}", "9")));
  EXPECT_THAT(sent, IsEmpty());
}

TEST_F(Alerting, DeletedLabelsAreNotStoredAgainAndTheirAlertStillResolves) {
  LoadGroup("{alert: A, expr: x > 0}, {record: r, expr: x}", "query_offset: 0s");
  Start();
  PassWith("x{user='hunter2'}", 1, kMinuteMs);
  const auto is_saved = [&] {
    return Must(io::ReadFile(db.fs, "data/RULES")).find("hunter2") != std::string::npos;
  };
  ASSERT_TRUE(is_saved());
  ASSERT_OK(db->Delete({SelectorOf("{user='hunter2'}")}, {}));
  EXPECT_FALSE(is_saved());
  Pass(2 * kMinuteMs);
  EXPECT_FALSE(is_saved());
  EXPECT_THAT(db.Read("{user='hunter2'}"), IsEmpty());
  EXPECT_LE(sent.back().ends_at_ms, now());
}

TEST_F(Alerting, AnAlertThatOutlastsTheDeleteOfItsSeriesIsDurableAgain) {
  LoadGroup("{alert: A, expr: x > 0}", "query_offset: 0s");
  Start();
  PassWith("x", 1, kMinuteMs);
  const Timestamp active_at = alerts("A").at(0).active_at;
  ASSERT_OK(db->Delete({SelectorOf("ALERTS")}, {}));
  PassWith("x", 1, kMinuteMs);
  Crash();
  Start();
  EXPECT_EQ(alerts("A").at(0).active_at, active_at);
}

}  // namespace
}  // namespace millrace::rules
