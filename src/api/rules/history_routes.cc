#include "api/rules/history_routes.h"

#include "api/query/query_call.h"
#include "api/rules/file_owner.h"
#include "api/rules/rule_json.h"
#include "config/rule_file.h"
#include "http/auth/tenants.h"
#include "rules/history/backfill.h"
#include "rules/history/backtest.h"
#include "rules/manager.h"

namespace millrace::api {
namespace {

absl::Status NoRuleManager() { return absl::UnavailableError("this server evaluates no rules"); }

absl::StatusOr<TimeRange> ReadHistoryRange(const Parameters& parameters, Timestamp now) {
  if (parameters.Get("start").empty()) return BadParameter("start", "it is missing");
  MR_ASSIGN(const Timestamp start, parameters.GetTime("start", 0));
  MR_ASSIGN(const Timestamp end, parameters.GetTime("end", now));
  if (start < 0) return BadParameter("start", "it is before 1970");
  if (end < start) return BadParameter("end", "it is before the start");
  return TimeRange{start, std::min(end, now)};
}

// The groups get the server's own defaults, so that their steps are those of live evaluation.
absl::StatusOr<std::vector<rules::GroupSpec>> ReadSentGroups(const Parameters& parameters,
                                                             const rules::Manager& manager,
                                                             std::string_view tenant,
                                                             MemoryReservation& memory) {
  constexpr size_t kBytesPerByte = 256;
  if (!parameters.Get("tenant").empty()) {
    tenant = parameters.Get("tenant");
    MR_TRY(InParameter("tenant", http::CheckTenantName(tenant)));
  }
  const std::shared_ptr<const rules::Plan> live = manager.plan();
  std::vector<rules::GroupSpec> all;
  size_t number = 0;
  for (const std::string_view yaml : parameters.GetAll("file[]")) {
    MR_TRY(memory.Grow(kBytesPerByte * yaml.size()));
    auto groups = config::ParseRuleFile(yaml, live->globals(), manager.evaluator().options().parse);
    MR_TRY(Annotate(groups.status(), Cat("rule file ", ++number)));
    for (rules::GroupSpec& group : *groups) {
      group.tenant = tenant;
      all.push_back(std::move(group));
    }
  }
  if (number == 0) return BadParameter("file[]", "it is missing");
  return all;
}

std::string FiringJson(const rules::Firing& firing) {
  JsonObject json;
  json.Json("labels", RuleLabelsJson(firing.labels))
      .Text("activeAt", FormatTime(firing.active_at))
      .Text("firedAt", FormatTime(firing.fired_at));
  if (firing.resolved_at) json.Text("resolvedAt", FormatTime(*firing.resolved_at));
  return json.json();
}

}  // namespace

absl::StatusOr<AdminAction> PlanBackfill(const rules::Manager* manager,
                                         const storage::Queryable& source,
                                         const http::RequestView& request) {
  if (manager == nullptr) return NoRuleManager();
  MR_ASSIGN(Parameters sent,
            Parameters::Strictly(request, {"file[]", "start", "end", "tenant", "whole_store",
                                           "part_start", "part_end"}));
  return [manager, &source, parameters = std::move(sent)](
             db::Db& db, const storage::ReadContext& context) -> AdminResult {
    const Timestamp now = SystemClock().NowMs();
    MR_ASSIGN(const TimeRange times, ReadHistoryRange(parameters, now));
    TimeRange part;
    MR_ASSIGN(part.min, parameters.GetTime("part_start", part.min));
    MR_ASSIGN(part.max, parameters.GetTime("part_end", part.max));
    MemoryReservation memory(context.memory);
    MR_ASSIGN(std::vector<rules::GroupSpec> groups,
              ReadSentGroups(parameters, *manager, "", memory));
    MR_TRY(CheckOwner(parameters, groups, *manager->plan(), source, context));
    const rules::Plan plan(std::move(groups), {}, manager->evaluator().options(), nullptr);
    storage::ReadContext scanning = context;
    scanning.cache_samples = false;
    MR_ASSIGN(const rules::BackfillReport report,
              rules::Backfill(manager->evaluator(), plan, source, db, times, now, scanning, part));
    JsonObject json;
    json.Text("storeId", db.store_id())
        .Number("rules", plan.recording().size())
        .Number("workStartMs", report.whole_work.min)
        .Number("workEndMs", report.whole_work.max)
        .Number("samples", report.samples)
        .Number("refusedSamples", report.refused_samples)
        .Number("failedSteps", report.failed_steps)
        .Text("firstProblem", std::string(report.first_problem.message()));
    return ApiSuccess(json);
  };
}

absl::Status AnswerBacktest(const QueryCall& call) {
  const rules::Manager* const manager = call.options.rules;
  if (manager == nullptr) return NoRuleManager();
  MR_ASSIGN(const TimeRange times, ReadHistoryRange(call.parameters, call.request.now));
  const std::span<const std::string> tenants = call.store.scope().tenants();
  MemoryReservation memory(call.context.memory);
  MR_ASSIGN(
      std::vector<rules::GroupSpec> groups,
      ReadSentGroups(call.parameters, *manager, tenants.size() == 1 ? tenants[0] : "", memory));
  const std::shared_ptr<const rules::Plan> live = manager->plan();
  // A narrower request has said whose series it means, and must not learn of other tenants.
  if (call.store.scope().is_whole_store())
    MR_TRY(CheckOwner(call.parameters, groups, *live, *call.pinned, call.context));
  // Annotations are not shown, and they are most of the work.
  for (rules::GroupSpec& group : groups) {
    for (rules::RuleSpec& rule : group.rules) rule.annotation_templates.clear();
  }
  const rules::Plan plan(std::move(groups), live->globals(), manager->evaluator().options(),
                         nullptr);
  MR_ASSIGN(const rules::BacktestReport report,
            rules::Backtest(manager->evaluator(), plan, *call.pinned, times, call.context));

  call.out.Append(Cat(kSuccessOpening, R"({"rules":[)"));
  const char* separator = "";
  for (const rules::RuleHistory& history : report.rules) {
    JsonObject json;
    json.Text("type", history.rule->spec.is_alert ? "alerting" : "recording")
        .Text("group", history.rule->group.spec.name)
        .Text("name", history.rule->spec.name)
        .Number("failedSteps", history.failed_steps)
        .Text("firstProblem", std::string(history.first_failure.message()));
    call.out.Append(Cat(std::exchange(separator, ","), json.unclosed(), R"(,"firings":[)"));
    for (size_t i = 0; i < history.firings.size(); ++i)
      MR_TRY(call.out.Write(Cat(i > 0 ? "," : "", FiringJson(history.firings[i]))));
    call.out.Append("]}");
  }
  return call.out.Write("]}" + SuccessClosing({}, {}));
}

}  // namespace millrace::api
