// What a rule keeps, and what it leaves alone, when the files change at a reload or at a restart.

#include "model/testing/label_text.h"
#include "rules/testing/test_rules.h"

namespace millrace::rules {
namespace {

// The parameter says whether the server is down during the change.
class ChangedFiles : public ::testing::TestWithParam<bool>, public TestRules {
 protected:
  static constexpr Timestamp kOrigin = db::TestDb::kStart;

  void Change(absl::FunctionRef<void()> load) {
    if (GetParam()) Crash();
    load();
    if (GetParam()) Start();
  }
  std::string ValueAt(std::string_view query, int64_t minute) {
    const ShownValues shown = Ask(query, kOrigin + minute * kMinuteMs);
    return shown.empty() ? "none" : shown.begin()->second;
  }
  // The values of the alerts of each group's first rule.
  std::vector<double> AlertValues() {
    std::vector<double> values;
    for (const Group& group : manager->plan()->groups()) {
      RuleState& state = *group.rules.at(0).state;
      const MutexLock lock(state.mutex);
      values.push_back(state.alerts.all().empty() ? 0 : state.alerts.all().begin()->second.value);
    }
    return values;
  }
};

TEST_P(ChangedFiles, AnEditWithALongerOffsetChangesNoHistory) {
  LoadGroup("{record: a, expr: sum(x)}, {record: b, expr: sum(x), labels: {v: old}}");
  Start();
  PassWith("x", 1, 8 * kMinuteMs);
  const char* const edited =
      "{record: a, expr: sum(x) * 10}, {record: b, expr: sum(x), labels: {v: new}}, "
      "{record: c, expr: sum(x)}";
  Change([&] { LoadGroup(edited, "query_offset: 5m"); });
  PassWith("x", 1, kMinuteMs);
  EXPECT_EQ(ValueAt("c", 4), "1");  // A new name need not wait.
  if (GetParam()) {
    Crash();
    Start();
  }
  PassWith("x", 1, 6 * kMinuteMs);
  for (const int minute : {4, 5, 6, 7}) {
    EXPECT_EQ(ValueAt("a", minute), "1");
    EXPECT_EQ(ValueAt("count(b)", minute), "1");
  }
  EXPECT_EQ(ValueAt("a", 8), "10");
  EXPECT_EQ(ValueAt("sum(count_over_time(a[4m]))", 9), "16");
  if (!GetParam()) {
    EXPECT_EQ(ValueAt(R"(b{v="old"})", 8), "none");
  }
}

TEST_P(ChangedFiles, ARuleInAnotherGroupWithALongerOffsetChangesNoHistory) {
  LoadGroup("{record: a, expr: '1'}");
  Start();
  Pass(8 * kMinuteMs);
  Change([&] { Load("groups: []"); });
  Change([&] { Load("groups: [{name: h, query_offset: 5m, rules: [{record: a, expr: '2'}]}]"); });
  Pass(7 * kMinuteMs);
  EXPECT_EQ(ValueAt("max_over_time(a[7m])", 7), "1");
  EXPECT_EQ(ValueAt("a", 9), "2");
}

TEST_P(ChangedFiles, ALongerOffsetAloneRecordsNothingAgainButStillMends) {
  const char* const rules =
      "{record: a, expr: sum(x)}, {record: b, expr: sum(y)}, {alert: A, expr: y}";
  LoadGroup(rules);
  Start();
  db.Put(R"(x{lost="1"})", {{kOrigin + 2 * kMinuteMs, 5}});
  PassWith("x", 1, 8 * kMinuteMs);
  ASSERT_OK(db->Delete({SelectorOf(R"(x{lost="1"})")}, {}));
  Change([&] { LoadGroup(rules, "query_offset: 5m"); });
  Pass(kMinuteMs);
  db.Put("y", {{kOrigin + 5 * kMinuteMs, 3}});
  Pass(3 * kMinuteMs);
  EXPECT_EQ(alerts("A").size(), 1);
  EXPECT_EQ(ValueAt("ALERTS", 6), "none");
  Pass(3 * kMinuteMs);
  EXPECT_EQ(ValueAt("a", 5), "6");
  EXPECT_EQ(ValueAt("b", 6), "3");
  EXPECT_EQ(ValueAt("ALERTS", 9), "1");
}

TEST_P(ChangedFiles, GroupsOfOneNameKeepTheirOwnAlerts) {
  using ::testing::ElementsAre;
  const auto alert = [](const std::string& expr) { return "{alert: A, expr: '" + expr + "'}"; };
  const std::string one = alert("vector(1)");
  const std::string two = alert("vector(2)");
  LoadFiles({{"a", one}, {"b", two}});
  Start();
  Pass(kMinuteMs);
  ASSERT_THAT(AlertValues(), ElementsAre(1, 2));
  Change([&] { LoadFiles({{"b", two}, {"a", one}}); });
  EXPECT_THAT(AlertValues(), ElementsAre(2, 1));
  Change([&] { LoadFiles({{"c", one}, {"d", two}}); });
  EXPECT_THAT(AlertValues(), ElementsAre(1, 2));
  Change([&] { LoadFiles({{"new", alert("x")}, {"d", alert("y")}, {"c", alert("z")}}); });
  EXPECT_THAT(AlertValues(), ElementsAre(0, 2, 1));
  Change([&] { LoadFiles({{"c", alert("z")}}); });
  EXPECT_THAT(AlertValues(), ElementsAre(1));
}

TEST_P(ChangedFiles, AlertsOfOneNameInAGroupKeepTheirOwnState) {
  const std::string one = "{alert: A, expr: vector(1)}";
  const std::string two = "{alert: A, expr: vector(2)}";
  LoadFiles({{"a", one + ", " + two}});
  Start();
  Pass(kMinuteMs);
  Change([&] { LoadFiles({{"a", two + ", " + one}}); });
  EXPECT_THAT(AlertValues(), ::testing::ElementsAre(2));
}

TEST_P(ChangedFiles, ARuleThatMovesToAGroupOfTheSameNameIsStillMended) {
  const std::string moved = "{record: a, expr: sum(x)}";
  LoadFiles({{"a", "{record: b, expr: '1'}, " + moved}, {"b", "{record: c, expr: '1'}"}});
  Start();
  PassWith("x", 1, 4 * kMinuteMs);
  Change([&] {
    LoadFiles({{"a", "{record: b, expr: '1'}"}, {"b", "{record: c, expr: '1'}, " + moved}});
  });
  db.Put(R"(x{late="1"})", {{kOrigin + kMinuteMs, 5}});
  Pass(kMinuteMs);
  EXPECT_EQ(ValueAt("a", 2), "6");
}

INSTANTIATE_TEST_SUITE_P(AtAReloadOrARestart, ChangedFiles, ::testing::Bool());

}  // namespace
}  // namespace millrace::rules
