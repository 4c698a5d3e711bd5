#include <map>

#include "model/testing/label_text.h"
#include "rules/testing/test_rules.h"

namespace millrace::rules {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pair;

class PeersResults : public ::testing::Test, public TestRules {
 protected:
  // Five minutes in which x is 1. `step` is in their middle.
  void StartWithHistory(std::string_view rules) {
    options.replica_labels.clear();
    LoadGroup(rules);
    Start();
    PassWith("x", 1, 5 * kMinuteMs);
    step = rule("a").group.grid.FirstFrom(db::TestDb::kStart + 2 * kMinuteMs);
  }
  // What a repair does with a peer's sample.
  void Repair(std::string_view series, Timestamp time, double value, bool is_recorded = true) {
    db.Put(series, {{time, value}});
    const Labels labels = LabelsOf(series);
    manager->AfterRepair(labels.view(), {time, time}, is_recorded);
  }
  bool HasRecorded(std::string_view series) {
    const Labels labels = LabelsOf(series);
    return manager->HasRecorded(labels.view());
  }
  std::string Difference(std::string_view name) {
    return FirstDifference(rule(name), {db::TestDb::kStart, rule(name).state->begun});
  }
  bool IsIdle() {
    return registry.Format().find("millrace_rule_mend_pending_steps 0\n") != std::string::npos;
  }

  Timestamp step = 0;
};

TEST_F(PeersResults, AWrongValueAMarkerAndASeriesTooManyAreMended) {
  StartWithHistory("{record: a, expr: x}, {record: b, expr: a * 2}, {record: none, expr: x > 1}");
  Repair("a", step, 7);
  Repair("a", step + kMinuteMs, FromBits(kStaleMarker));
  Repair(R"(a{gone="1"})", step - kMinuteMs, 7);
  Repair("none", step, 7);
  ASSERT_NE(Difference("a"), "");
  Pass(kMinuteMs);
  for (const char* name : {"a", "b", "none"}) EXPECT_EQ(Difference(name), "");
  EXPECT_TRUE(IsIdle());
}

TEST_F(PeersResults, ACrashBeforeTheCheckDoesNotMakeTheSeriesForeign) {
  StartWithHistory("{record: a, expr: x}");
  Repair(R"(a{gone="1"})", step, 7);
  Pass(2 * kSecondMs, kSecondMs);
  Crash(/*loses_power=*/false);
  Start();
  Pass(kMinuteMs);
  EXPECT_EQ(Difference("a"), "");
}

TEST_F(PeersResults, WhatNoRuleAnswersForIsNotEvenChecked) {
  StartWithHistory("{record: a, expr: x}");
  Repair(R"(a{sent="1"})", step, 7, /*is_recorded=*/false);
  Repair("other", step, 7);
  Repair("a", step + 1, 7);
  Repair("a", step - kHourMs, 7);
  EXPECT_TRUE(IsIdle());
  Repair("a", step, 7);
  Pass(kMinuteMs);
  EXPECT_THAT(db.Read(R"(a{sent="1"})"), ElementsAre(Pair(step, 7)));
  EXPECT_TRUE(HasRecorded("a"));
  EXPECT_FALSE(HasRecorded(R"(a{sent="1"})"));
}

TEST_F(PeersResults, ChecksThatAgreeWriteNothingAndDoNotCount) {
  StartWithHistory("{record: a, expr: x}");
  for (int i = 0; i < 6; ++i) {
    Repair("a", step, 1);
    Pass(15 * kSecondMs);
  }
  EXPECT_THAT(registry.Format(), HasSubstr("millrace_rule_mended_samples_total 0\n"));
  Repair("a", step, 7);
  Pass(15 * kSecondMs);
  EXPECT_EQ(Difference("a"), "");
}

// The peer's inputs differ for good, and it answers each correction at once.
TEST_F(PeersResults, AStepIsOverruledFourTimesWithGrowingPausesAndThenYields) {
  StartWithHistory("{record: a, expr: x}");
  std::map<Timestamp, std::vector<Timestamp>> overruled_at;
  const std::vector<Timestamp> steps = {step, step + 15 * kSecondMs, step + kMinuteMs};
  for (const Timestamp one : steps) Repair("a", one, 7);
  for (const Timestamp end = now() + 90 * kMinuteMs; now() < end;) {
    Pass(15 * kSecondMs, 15 * kSecondMs);
    for (const Timestamp one : steps) {
      if (db.Read("a", {one, one}).at(0).second == 7) continue;
      overruled_at[one].push_back(now());
      Repair("a", one, 7);
    }
  }
  for (const Timestamp one : steps) {
    const std::vector<Timestamp>& times = overruled_at[one];
    ASSERT_EQ(times.size(), 4);
    EXPECT_GE(times[3] - times[0], 30 * kMinuteMs);
  }
  EXPECT_TRUE(IsIdle());

  // Other steps have their own count.
  Repair("a", step + 30 * kSecondMs, 7);
  Pass(15 * kSecondMs);
  EXPECT_THAT(db.Read("a", {step + 15 * kSecondMs, step + 30 * kSecondMs}),
              ElementsAre(Pair(step + 15 * kSecondMs, 7), Pair(step + 30 * kSecondMs, 1)));
}

}  // namespace
}  // namespace millrace::rules
