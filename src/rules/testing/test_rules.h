#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/testing/status_matchers.h"
#include "db/testing/test_db.h"
#include "rules/manager.h"

namespace millrace::rules {

// An instant query's answer: by each series' labels, the text of its value.
using ShownValues = std::map<std::string, std::string>;

// A manager without threads, on a simulated disk and a clock that stands still. Groups run every 15
// seconds with an offset of 30, unless they say otherwise.
class TestRules {
 public:
  explicit TestRules(uint64_t seed = 1) : db(seed) {}
  ~TestRules() { Stop(); }

  // Sets the rules, for the next Start() or at once.
  void Load(std::string_view yaml, const std::string& tenant = "");
  // The same for one group "g". `rules` are the items of a YAML list in brackets.
  void LoadGroup(std::string_view rules, std::string_view more_keys = "");
  // The same for several files, each a name and the rules of its group "g".
  void LoadFiles(const std::vector<std::pair<std::string, std::string>>& files);
  void Start();
  void Stop();
  void Crash(bool loses_power = true);

  // Removes samples while the manager is stopped, and leaves no trace of it that rules can find.
  void RemoveUnheard(std::string_view selector, TimeRange range = {});

  // Lets time pass, and does all the work that falls due.
  void Pass(int64_t ms, int64_t tick_ms = 5 * kSecondMs);
  // Pass(), while the series gets `value` every 15 seconds.
  void PassWith(std::string_view series, double value, int64_t ms);

  Timestamp now() const { return db.clock.NowMs(); }
  ShownValues Ask(std::string_view query, Timestamp time);
  // Of the first rule with that name.
  const Rule& rule(std::string_view name) const;
  LastEvaluation last(std::string_view name) const;
  // Those that are pending or firing.
  std::vector<Alert> alerts(std::string_view name) const;
  // Empty if the recorded series equal their expression at each step in `times`.
  std::string FirstDifference(const Rule& recording, TimeRange times);

  db::TestDb db;
  Options options = {.threads = 0, .replica_labels = {"replica"}};
  std::vector<ServedFile> served_files;
  MetricRegistry registry;
  std::unique_ptr<Manager> manager;
  std::vector<notifier::Alert> sent;

 private:
  promql::QueryResult Evaluate(std::string_view query, Timestamp time);

  std::vector<GroupSpec> groups_;
};

std::vector<GroupSpec> GroupsOf(std::string_view yaml);

}  // namespace millrace::rules
