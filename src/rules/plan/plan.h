#pragma once

// A set of rules, with all that follows from their text: their steps, their identities, and which
// reads which. It never changes. A reload makes a new plan, which shares the state of each rule
// that it has in common with the old one.

#include <deque>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <absl/functional/function_ref.h>

#include "rules/plan/identity.h"
#include "rules/plan/inputs.h"
#include "rules/plan/steps.h"
#include "rules/state.h"
#include "tenancy/scope.h"

namespace millrace::rules {

struct Group;
struct Rule;

// A selector of a rule.
struct Reader {
  const Rule* rule;
  const Input* input;
};

struct Rule {
  const RuleSpec& spec;
  const Group& group;
  size_t position = 0;  // In the group.
  // A rule keeps its state for as long as it keeps its key. A recording rule loses it with any
  // change to what it writes, and an alert only with one to its name or labels.
  std::string key;
  std::shared_ptr<RuleState> state;
  Inputs inputs;
  Selector output;  // Of a recording rule.

  std::vector<Reader> readers;        // The recording rules that may read what it writes.
  std::vector<const Rule*> siblings;  // The others that may write the same series and steps.
  size_t level = 0;                   // Above that of each rule that it reads.
  bool is_circular = false;           // It may read what it has recorded.
  bool mends = false;
};

struct Group {
  GroupSpec spec;
  std::string key;
  Grid grid;
  tenancy::Scope scope;
  std::vector<Rule> rules;
  std::shared_ptr<GroupState> state;
};

class Plan {
 public:
  // The rules inherit their keys from `before`, or if that is null, from `saved`.
  Plan(std::vector<GroupSpec> groups, Globals globals, const Options& options, const Plan* before,
       std::span<const Identity> saved = {});
  Plan(const Plan&) = delete;

  const Globals& globals() const { return globals_; }
  const std::deque<Group>& groups() const { return groups_; }
  // The recording rules, by level.
  const std::vector<const Rule*>& recording() const { return recording_; }
  size_t rule_count() const { return by_key_.size(); }
  // Of all rules, in the order of the groups.
  const std::vector<Identity>& identities() const { return rule_identities_; }
  // Null if there is none.
  const Rule* Find(const std::string& key) const;
  // The recording rules of that name.
  std::span<const Rule* const> RecordersOf(std::string_view metric) const;

  // Visits each selector of a recording rule that may match a series of that metric, or of any
  // if the name is empty.
  void ForEachReader(const std::string& metric, absl::FunctionRef<void(Reader)> visit) const;

 private:
  void AddGroup(GroupSpec spec, const std::string& key, const Options& options, const Plan* before);
  void Connect();
  void AssignLevels();

  const Globals globals_;
  std::vector<Identity> group_identities_;
  std::vector<Identity> rule_identities_;
  std::deque<Group> groups_;
  absl::flat_hash_map<std::string, const Group*> groups_by_key_;
  absl::flat_hash_map<std::string, Rule*> by_key_;
  std::vector<const Rule*> recording_;
  absl::flat_hash_map<std::string, std::vector<Reader>> readers_by_metric_;
  std::vector<Reader> other_readers_;
  absl::flat_hash_map<std::string, std::vector<const Rule*>> recorders_;
};

}  // namespace millrace::rules
