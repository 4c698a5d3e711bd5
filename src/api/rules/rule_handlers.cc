// /api/v1/rules and /api/v1/alerts.

#include <charconv>
#include <cmath>

#include <absl/strings/ascii.h>

#include "api/query/query_call.h"
#include "api/query/query_parameters.h"
#include "api/rules/rule_json.h"
#include "rules/manager.h"

namespace millrace::api {
namespace {

std::string SecondsAsJson(double seconds) {
  char text[kJsonNumberRoom];
  return {text, WriteSampleValue(seconds, text)};
}

std::string MsAsJson(int64_t ms) { return SecondsAsJson(static_cast<double>(ms) / kSecondMs); }

// As in 1.5e+00.
std::string AlertValueText(double value) {
  if (std::isnan(value)) return "NaN";
  if (std::isinf(value)) return value > 0 ? "+Inf" : "-Inf";
  char text[kJsonNumberRoom];
  return {text, std::to_chars(text, std::end(text), value, std::chars_format::scientific).ptr};
}

void AddTiming(const rules::LastEvaluation& last, JsonObject& json) {
  json.Json("evaluationTime", SecondsAsJson(last.seconds))
      .Text("lastEvaluation", last.at ? FormatTime(*last.at) : "0001-01-01T00:00:00Z");
}

void AddError(const absl::Status& status, JsonObject& json) {
  if (!status.ok()) json.Text("lastError", std::string(status.message()));
}

// Joined by commas.
std::string ActiveAlertsJson(const rules::AlertSet& alerts) {
  std::string list;
  for (const auto& [labels, alert] : alerts.all()) {
    if (alert.state == rules::AlertState::kInactive) continue;
    JsonObject json;
    json.Json("labels", RuleLabelsJson(labels))
        .Json("annotations", RuleLabelsJson(alert.annotations))
        .Text("state", NameOf(alert.state))
        .Text("activeAt", FormatTime(alert.active_at));
    if (alert.keep_firing_since) json.Text("keepFiringSince", FormatTime(*alert.keep_firing_since));
    list += Cat(list.empty() ? "" : ",", json.Text("value", AlertValueText(alert.value)).json());
  }
  return list;
}

std::string_view StateOfAlertingRule(const rules::AlertSet& alerts, bool was_evaluated) {
  rules::AlertState highest = rules::AlertState::kInactive;
  for (const auto& [labels, alert] : alerts.all()) highest = std::max(highest, alert.state);
  return was_evaluated || highest != rules::AlertState::kInactive ? NameOf(highest) : "unknown";
}

JsonObject EvaluatedRuleJson(const rules::Rule& rule, bool lists_alerts) {
  const rules::RuleSpec& spec = rule.spec;
  rules::RuleState& state = *rule.state;
  JsonObject json;
  json.Text("type", spec.is_alert ? "alerting" : "recording")
      .Text("name", spec.name)
      .Text("query", spec.query)
      .Json("labels", RuleLabelsJson(spec.labels));
  const MutexLock lock(state.mutex);
  const rules::LastEvaluation last = state.last;
  json.Text("health", !last.at ? "unknown" : last.status.ok() ? "ok" : "err");
  AddError(last.status, json);
  AddTiming(last, json);
  json.Json("cost", JsonObject().Number("samples", last.samples).Number("series", last.series));
  if (spec.is_alert) {
    return json.Text("state", StateOfAlertingRule(state.alerts, last.at.has_value()))
        .Json("duration", MsAsJson(spec.for_ms))
        .Json("keepFiringFor", MsAsJson(spec.keep_firing_ms))
        .Json("annotations", RuleLabelsJson(spec.annotations))
        .Json("alerts", lists_alerts ? Cat("[", ActiveAlertsJson(state.alerts), "]") : "null");
  }
  JsonObject mending;
  mending.Bool("enabled", rule.mends)
      .Number("pendingSteps", state.backlog.CountPending(rule.group.grid))
      .Number("mendedSamples", state.backlog.mended_samples);
  AddError(state.backlog.last_error, mending);
  return json.Json("mending", mending);
}

JsonObject RuleGroupJson(const rules::Group& group) {
  const rules::GroupSpec& spec = group.spec;
  JsonObject json;
  json.Text("name", spec.name).Text("file", spec.file);
  if (!spec.tenant.empty()) json.Text("tenant", spec.tenant);
  json.Json("interval", MsAsJson(spec.interval_ms))
      .Json("queryOffset", MsAsJson(spec.offset_ms))
      .Number("limit", spec.limit)
      .Number("missedIntervals", group.state->missed_intervals.load());
  const MutexLock lock(group.state->mutex);
  AddTiming(group.state->last, json);
  return json;
}

// A group shows what it has read, so a request must have all of that.
std::vector<const rules::Group*> VisibleGroups(const rules::Plan* plan,
                                               const tenancy::Scope& scope) {
  std::vector<const rules::Group*> groups;
  if (plan == nullptr) return groups;
  for (const rules::Group& group : plan->groups()) {
    const std::string& tenant = group.spec.tenant;
    if (scope.is_whole_store() || (!tenant.empty() && scope.HasAllOf(tenant)))
      groups.push_back(&group);
  }
  return groups;
}

std::shared_ptr<const rules::Plan> PlanOfCall(const QueryCall& call) {
  return call.options.rules != nullptr ? call.options.rules->plan() : nullptr;
}

std::string PageTokenOf(const rules::Group& group) {
  return Cat(absl::Hex(rules::StableHash(group.key), absl::kZeroPad16));
}

struct RuleFilter {
  std::vector<std::string_view> names;
  std::vector<std::string_view> groups;
  std::vector<std::string_view> files;
  std::vector<Selector> selectors;
  std::string type;

  bool Takes(const rules::Rule& rule) const {
    const auto allows = [](const auto& listed, std::string_view text) {
      return listed.empty() || std::ranges::find(listed, text) != listed.end();
    };
    const auto fits = [&](const Selector& one) { return Matches(one, rule.spec.labels.view()); };
    return allows(names, rule.spec.name) && allows(groups, rule.group.spec.name) &&
           allows(files, rule.group.spec.file) &&
           (type.empty() || (type == "alert") == rule.spec.is_alert) &&
           (selectors.empty() || std::ranges::any_of(selectors, fits));
  }
};

absl::StatusOr<RuleFilter> ReadRuleFilter(const Parameters& parameters) {
  RuleFilter filter = {parameters.GetAll("rule_name[]"), parameters.GetAll("rule_group[]"),
                       parameters.GetAll("file[]")};
  MR_ASSIGN(filter.selectors, ReadNarrowSelectors(parameters));
  filter.type = absl::AsciiStrToLower(ToAbsl(parameters.Get("type")));
  if (filter.type.empty() || filter.type == "alert" || filter.type == "record") return filter;
  return BadParameter("type", Cat("not supported value ", Quote(filter.type)));
}

// Drops the groups before the page, and returns how many it may have.
absl::StatusOr<size_t> SkipToPage(const Parameters& parameters,
                                  std::vector<const rules::Group*>& groups) {
  const std::string_view token = parameters.Get("group_next_token");
  if (parameters.Get("group_limit").empty()) {
    if (token.empty()) return SIZE_MAX;
    return BadParameter("group_next_token",
                        "group_limit needs to be present in order to paginate over the groups");
  }
  const std::optional<int64_t> limit = ParseInteger(parameters.Get("group_limit"));
  if (!limit) return BadParameter("group_limit", "group_limit needs to be a valid number");
  if (*limit <= 0) return BadParameter("group_limit", "group_limit needs to be greater than 0");
  if (token.empty()) return *limit;
  const auto first =
      std::ranges::find_if(groups, [&](const auto* group) { return PageTokenOf(*group) == token; });
  if (first == groups.end()) {
    return BadParameter("group_next_token",
                        Cat("invalid group_next_token '", token, "'. were rule groups changed?"));
  }
  groups.erase(groups.begin(), first);
  return *limit;
}

}  // namespace

absl::Status AnswerRules(const QueryCall& call) {
  MR_ASSIGN(const RuleFilter filter, ReadRuleFilter(call.parameters));
  MR_ASSIGN(const bool excludes_alerts, call.parameters.GetBool("exclude_alerts"));
  const std::shared_ptr<const rules::Plan> plan = PlanOfCall(call);
  std::vector<const rules::Group*> groups = VisibleGroups(plan.get(), call.store.scope());
  MR_ASSIGN(const size_t limit, SkipToPage(call.parameters, groups));
  const auto is_taken = [&](const rules::Rule& rule) { return filter.Takes(rule); };
  std::erase_if(groups,
                [&](const auto* one) { return std::ranges::none_of(one->rules, is_taken); });

  call.out.Append(Cat(kSuccessOpening, R"({"groups":[)"));
  for (size_t i = 0; i < std::min(limit, groups.size()); ++i) {
    const JsonObject group = RuleGroupJson(*groups[i]);
    call.out.Append(Cat(i > 0 ? "," : "", group.unclosed(), R"(,"rules":[)"));
    const char* separator = "";
    for (const rules::Rule& rule : groups[i]->rules) {
      if (!filter.Takes(rule)) continue;
      call.out.Append(std::exchange(separator, ","));
      MR_TRY(call.out.Write(EvaluatedRuleJson(rule, !excludes_alerts)));
    }
    call.out.Append("]}");
  }
  call.out.Append("]");
  if (groups.size() > limit)
    call.out.Append(Cat(R"(,"groupNextToken":)", JsonString(PageTokenOf(*groups[limit]))));
  return call.out.Write("}" + SuccessClosing({}, {}));
}

absl::Status AnswerAlerts(const QueryCall& call) {
  const std::shared_ptr<const rules::Plan> plan = PlanOfCall(call);
  call.out.Append(Cat(kSuccessOpening, R"({"alerts":[)"));
  const char* separator = "";
  for (const rules::Group* group : VisibleGroups(plan.get(), call.store.scope())) {
    for (const rules::Rule& rule : group->rules) {
      std::string alerts;
      {
        const MutexLock lock(rule.state->mutex);
        alerts = ActiveAlertsJson(rule.state->alerts);
      }
      if (!alerts.empty()) MR_TRY(call.out.Write(std::exchange(separator, ",") + alerts));
    }
  }
  return call.out.Write("]}" + SuccessClosing({}, {}));
}

}  // namespace millrace::api
