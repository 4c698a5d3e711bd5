#include "rules/testing/test_rules.h"

#include "base/text.h"
#include "config/rule_file.h"
#include "model/testing/label_text.h"
#include "promql/parser/go_text.h"

namespace millrace::rules {
namespace {

std::string ValueText(const promql::ResultSeries& series) {
  return series.values.empty() ? promql::FormatHistogram(series.histograms.at(0))
                               : promql::GoGeneralFloat(series.values[0]);
}

}  // namespace

std::vector<GroupSpec> GroupsOf(std::string_view yaml) {
  return Must(config::ParseRuleFile(yaml, {.interval_ms = 15 * kSecondMs}, {}));
}

void TestRules::Load(std::string_view yaml, const std::string& tenant) {
  groups_ = GroupsOf(yaml);
  for (GroupSpec& group : groups_) group.tenant = tenant;
  if (manager != nullptr) manager->Apply(groups_, {});
}

void TestRules::LoadGroup(std::string_view rules, std::string_view more_keys) {
  Load(Cat("groups: [{name: g, rules: [", rules, "], ", more_keys, "}]"));
}

void TestRules::LoadFiles(const std::vector<std::pair<std::string, std::string>>& files) {
  groups_.clear();
  for (const auto& [name, rules] : files) {
    groups_.push_back(GroupsOf(Cat("groups: [{name: g, rules: [", rules, "]}]")).at(0));
    groups_.back().file = name;
  }
  if (manager != nullptr) manager->Apply(groups_, {});
}

void TestRules::Start() {
  const auto send = [this](std::span<const notifier::Alert> news) {
    sent.insert(sent.end(), news.begin(), news.end());
  };
  manager = std::make_unique<Manager>(Environment{db.fs, db.options.dir, db.clock, &registry, send},
                                      options);
  manager->Apply(groups_, {});
  db.options.observer = manager.get();
  ASSERT_OK(db.Open());
  ASSERT_OK(manager->Start(*db, *db, served_files));
}

void TestRules::Stop() {
  if (manager != nullptr) manager->Stop();
  db.Close();
  manager.reset();
}

void TestRules::Crash(bool loses_power) {
  db.fs.CutPowerAtCall(1);
  db.fs.Space(db.options.dir).IgnoreError();
  manager->Stop();
  loses_power ? db.LosePower() : db.Kill();
  manager.reset();
}

void TestRules::RemoveUnheard(std::string_view selector, TimeRange range) {
  db.options.observer = nullptr;
  ASSERT_OK(db.Open());
  ASSERT_OK(db->Delete({SelectorOf(selector)}, range));
  StateFile state(db.fs, db.options.dir, nullptr);
  ASSERT_OK(state.Load().status());
  SaveDeleteCount(*db, state);
  ASSERT_OK(state.Sync());
}

void TestRules::Pass(int64_t ms, int64_t tick_ms) {
  for (; ms > 0; ms -= tick_ms) {
    db.clock.Advance(std::min(ms, tick_ms));
    manager->RunDue();
    manager->Tick();
    while (manager->Mend()) {
    }
  }
}

void TestRules::PassWith(std::string_view series, double value, int64_t ms) {
  for (; ms > 0; ms -= 15 * kSecondMs) {
    db.Put(series, {{now(), value}});
    Pass(15 * kSecondMs);
  }
}

promql::QueryResult TestRules::Evaluate(std::string_view query, Timestamp time) {
  const storage::ReplicaJoiner replicas(options.replica_labels);
  const promql::ExprPtr expr = Must(promql::ParseQuery(query, {}));
  return Must(promql::EvaluateInstant(*replicas.Join(*db), query, *expr, time, {}));
}

ShownValues TestRules::Ask(std::string_view query, Timestamp time) {
  ShownValues shown;
  const promql::QueryResult result = Evaluate(query, time);
  for (const promql::ResultSeries& series : result.series)
    shown[FormatLabels(series.labels.view())] = ValueText(series);
  return shown;
}

const Rule& TestRules::rule(std::string_view name) const {
  for (const Group& group : manager->plan()->groups()) {
    for (const Rule& one : group.rules) {
      if (one.spec.name == name) return one;
    }
  }
  throw std::runtime_error(Cat("no rule is named ", name));
}

LastEvaluation TestRules::last(std::string_view name) const {
  RuleState& state = *rule(name).state;
  const MutexLock lock(state.mutex);
  return state.last;
}

std::vector<Alert> TestRules::alerts(std::string_view name) const {
  RuleState& state = *rule(name).state;
  const MutexLock lock(state.mutex);
  std::vector<Alert> active;
  for (const auto& [labels, alert] : state.alerts.all()) {
    if (alert.state != AlertState::kInactive) active.push_back(alert);
  }
  return active;
}

std::string TestRules::FirstDifference(const Rule& recording, TimeRange times) {
  const auto describe = [&](std::string_view query, Timestamp step) {
    std::set<std::string> lines;
    const promql::QueryResult result = Evaluate(query, step);
    for (const promql::ResultSeries& series : result.series) {
      std::vector<LabelView> labels(series.labels.view().begin(), series.labels.view().end());
      std::erase_if(labels, [](const LabelView& one) { return one.name == kMetricNameLabel; });
      lines.insert(Cat(FormatLabels(labels), " ", ValueText(series)));
    }
    return ::testing::PrintToString(std::vector(lines.begin(), lines.end()));
  };
  const Grid& grid = recording.group.grid;
  const TimeRange steps = grid.StepsIn(times);
  if (steps.empty()) return "there is no step to compare";
  for (Timestamp step = steps.min; step <= steps.max; step += grid.interval_ms) {
    const std::string recorded = describe(recording.spec.name, step);
    const std::string expected = describe(recording.spec.text, step);
    if (recorded != expected) {
      return Cat(recording.spec.name, " at ", step - db::TestDb::kStart, " is ", recorded, ", not ",
                 expected);
    }
  }
  return "";
}

}  // namespace millrace::rules
