#include "rules/plan/plan.h"

#include <algorithm>

#include "base/text.h"
#include "model/serialization.h"

namespace millrace::rules {
namespace {

std::string NameInTenant(const GroupSpec& group) {
  return Cat(Quote(group.tenant), Quote(group.name));
}

Identity IdentityOf(const RuleSpec& rule, const GroupSpec& group, const Options& options) {
  ByteBuffer text;
  PutString(text, NameInTenant(group));
  PutString(text, rule.name);
  PackLabels(rule.labels.view(), text);
  if (!rule.is_alert) {
    PutString(text, rule.query);
    for (const int64_t ms : {group.interval_ms, options.lookback_ms, options.subquery_step_ms})
      PutSigned(text, ms);
    PutVarint(text, group.limit);
    for (const std::string& label : options.replica_labels) PutString(text, label);
  }
  return {.kind = Cat(rule.is_alert ? "alert " : "record ", absl::Hex(StableHash(text.view()))),
          .query = StableHash(rule.query),
          .timing = StableHash(Cat(rule.for_ms, " ", rule.keep_firing_ms, " ", group.offset_ms)),
          .file = StableHash(group.file)};
}

// Two groups may run at once, so a rule that moves to another gets a state of its own.
std::shared_ptr<RuleState> CopyOf(RuleState& old) {
  auto copy = std::make_shared<RuleState>();
  const MutexLock from(old.mutex);
  const MutexLock to(copy->mutex);
  copy->begun = old.begun.load();
  copy->last = old.last;
  copy->alerts = old.alerts;
  copy->ledger = old.ledger;
  copy->backlog = old.backlog;
  return copy;
}

}  // namespace

Plan::Plan(std::vector<GroupSpec> groups, Globals globals, const Options& options,
           const Plan* before, std::span<const Identity> saved)
    : globals_(std::move(globals)) {
  for (const GroupSpec& group : groups) {
    Identity own = {.kind = NameInTenant(group), .file = StableHash(group.file)};
    for (const RuleSpec& rule : group.rules) {
      const Identity& added = rule_identities_.emplace_back(IdentityOf(rule, group, options));
      own.query += StableHash(Cat(added.kind, " ", added.query));
    }
    group_identities_.push_back(std::move(own));
  }
  using Identities = std::span<const Identity>;
  InheritKeys(group_identities_,
              before != nullptr ? Identities(before->group_identities_) : Identities());
  InheritKeys(rule_identities_, before != nullptr ? Identities(before->rule_identities_) : saved);
  for (size_t i = 0; i < groups.size(); ++i)
    AddGroup(std::move(groups[i]), group_identities_[i].key, options, before);
  Connect();
  AssignLevels();
  for (const auto& [key, rule] : by_key_)
    rule->mends = !rule->spec.is_alert && !rule->is_circular && options.mend_window_ms > 0;
}

void Plan::AddGroup(GroupSpec spec, const std::string& key, const Options& options,
                    const Plan* before) {
  Group& group = groups_.emplace_back();
  group.spec = std::move(spec);
  const std::string& tenant = group.spec.tenant;
  group.key = key;
  groups_by_key_[group.key] = &group;
  group.grid = Grid::Of(group.spec.name, group.spec.interval_ms);
  if (!tenant.empty()) group.scope = *tenancy::Scope::Create({&tenant, 1}, {});
  const bool is_known = before != nullptr && before->groups_by_key_.contains(group.key);
  group.state =
      is_known ? before->groups_by_key_.at(group.key)->state : std::make_shared<GroupState>();

  group.rules.reserve(group.spec.rules.size());
  for (const RuleSpec& rule_spec : group.spec.rules) {
    group.rules.push_back({rule_spec, group, group.rules.size()});
    Rule& rule = group.rules.back();
    rule.key = rule_identities_[by_key_.size()].key;
    by_key_[rule.key] = &rule;
    const Rule* const old = before != nullptr ? before->Find(rule.key) : nullptr;
    rule.state = old == nullptr          ? std::make_shared<RuleState>()
                 : old->group.key == key ? old->state
                                         : CopyOf(*old->state);
    rule.inputs = FindInputs(rule_spec, tenant, options);
    if (rule_spec.is_alert) continue;
    rule.output = OutputSelector(rule_spec, rule_spec.name, tenant);
    recording_.push_back(&rule);
    recorders_[rule_spec.name].push_back(&rule);
    for (const Input& input : rule.inputs.all) {
      const std::string metric(ExactName(input.selector));
      (metric.empty() ? other_readers_ : readers_by_metric_[metric]).push_back({&rule, &input});
    }
  }
}

void Plan::Connect() {
  absl::flat_hash_map<std::string, std::vector<Rule*>> alike;
  for (Group& group : groups_) {
    for (Rule& rule : group.rules) {
      const auto add_readers = [&](std::string_view metric) {
        const Selector written = OutputSelector(rule.spec, metric, group.spec.tenant);
        ForEachReader(std::string(metric), [&](Reader reader) {
          if (MayOverlap(written, reader.input->selector)) rule.readers.push_back(reader);
        });
      };
      if (rule.spec.is_alert) {
        add_readers(kAlertsMetric);
        add_readers(kAlertsForStateMetric);
        continue;
      }
      add_readers(rule.spec.name);
      auto& others = alike[Cat(group.grid.interval_ms, " ", group.grid.phase_ms, rule.spec.name)];
      for (Rule* other : others) {
        if (!MayOverlap(rule.output, other->output)) continue;
        rule.siblings.push_back(other);
        other->siblings.push_back(&rule);
      }
      others.push_back(&rule);
    }
  }
}

// Peels off the rules that read no other, and then those that no other reads. Circles are left.
void Plan::AssignLevels() {
  const auto own = [this](const Rule* rule) -> Rule& { return *by_key_.at(rule->key); };
  absl::flat_hash_map<const Rule*, size_t> waits_for;
  for (const Rule* rule : recording_) {
    for (const Reader& reader : rule->readers) ++waits_for[reader.rule];
  }
  std::vector<const Rule*> ready = recording_;
  std::erase_if(ready, [&](const Rule* rule) { return waits_for.contains(rule); });
  for (size_t i = 0; i < ready.size(); ++i) {
    for (const Reader& reader : ready[i]->readers) {
      own(reader.rule).level = std::max(reader.rule->level, ready[i]->level + 1);
      if (--waits_for[reader.rule] > 0) continue;
      waits_for.erase(reader.rule);
      ready.push_back(reader.rule);
    }
  }
  size_t level = 2 * recording_.size();
  const auto is_left = [&](const Reader& reader) { return waits_for.contains(reader.rule); };
  for (bool has_peeled = true; std::exchange(has_peeled, false); --level) {
    std::vector<const Rule*> last;
    for (const auto& [rule, count] : waits_for) {
      if (std::ranges::none_of(rule->readers, is_left)) last.push_back(rule);
    }
    for (const Rule* rule : last) {
      own(rule).level = level;
      waits_for.erase(rule);
      has_peeled = true;
    }
  }
  for (const auto& [rule, count] : waits_for) own(rule).is_circular = true;
  std::ranges::stable_sort(recording_, {}, &Rule::level);
}

const Rule* Plan::Find(const std::string& key) const {
  const auto found = by_key_.find(key);
  return found != by_key_.end() ? found->second : nullptr;
}

std::span<const Rule* const> Plan::RecordersOf(std::string_view metric) const {
  const auto found = recorders_.find(ToAbsl(metric));
  if (found == recorders_.end()) return {};
  return found->second;
}

void Plan::ForEachReader(const std::string& metric, absl::FunctionRef<void(Reader)> visit) const {
  if (metric.empty()) {
    for (const Rule* rule : recording_) {
      for (const Input& input : rule->inputs.all) visit({rule, &input});
    }
    return;
  }
  if (const auto found = readers_by_metric_.find(metric); found != readers_by_metric_.end()) {
    for (const Reader& reader : found->second) visit(reader);
  }
  const auto refuses = [&](const Matcher& matcher) {
    return matcher.name() == kMetricNameLabel && !matcher.Matches(metric);
  };
  for (const Reader& reader : other_readers_) {
    if (std::ranges::none_of(reader.input->selector, refuses)) visit(reader);
  }
}

}  // namespace millrace::rules
