// A rule file.

#include "config/rule_file.h"

#include "fuzz/require.h"
#include "fuzz/target.h"
#include "rules/plan/plan.h"

namespace millrace {
namespace {

void FuzzRuleFile(std::string_view input) {
  auto groups = config::ParseRuleFile(input, {}, {});
  if (!Succeeded(groups.status(), {kBadInput})) return;
  const rules::Plan plan(*groups, {}, {}, nullptr);
  const rules::Plan reloaded(*groups, {}, {}, &plan);
  for (const rules::Group& group : plan.groups()) {
    MR_CHECK(group.grid.Has(group.grid.FirstFrom(0)));
    for (const rules::Rule& rule : group.rules) {
      MR_CHECK(reloaded.Find(rule.key)->state == rule.state);
      for (const rules::Input& read : rule.inputs.all)
        MR_CHECK(read.StepsReading(read.reach).Contains(0));
      // Otherwise mending might never end.
      for (const rules::Reader& reader : rule.readers)
        MR_CHECK(!rule.mends || !reader.rule->mends || reader.rule->level > rule.level);
    }
  }
}

std::vector<std::string> RuleFileSeeds() {
  return {R"(groups:
- name: g
  interval: 15s
  query_offset: 1m
  limit: 5
  labels: {team: a}
  rules:
  - &first {record: a, expr: 'sum(rate(x[5m] offset -1m))', labels: {by: a}}
  - {<<: *first, record: b, expr: 'max_over_time({__name__=~"a|c"}[1h:1m] @ end())'}
  - {record: c, expr: 'b @ 100 or ALERTS'}
  - {record: d, expr: c}
  - alert: A
    expr: d > 1
    for: 5m
    keep_firing_for: 1m
    annotations: {summary: '{{ $labels.job }} is {{ $value | humanize }}'}
)"};
}

}  // namespace

const FuzzTarget kRuleFileTarget = {"rule_file", FuzzRuleFile, RuleFileSeeds};

}  // namespace millrace
