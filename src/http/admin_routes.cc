#include "http/admin_routes.h"

#include <string>
#include <utility>

#include "base/log.h"
#include "base/text.h"
#include "http/envelope.h"
#include "http/json_text.h"
#include "http/parameters.h"
#include "model/regex_scope.h"
#include "model/selector_text.h"

namespace millrace {
namespace {

using AdminResult = absl::StatusOr<Response>;

std::string SelectorJson(const Selector& selector) { return Quote(FormatSelector(selector)); }

std::string SnapshotJson(const SnapshotInfo& snapshot) {
  return Cat(R"({"name":)", Quote(snapshot.name), R"(,"bytes":)", snapshot.bytes,
             R"(,"pinnedBytes":)", snapshot.pinned_bytes, "}");
}

std::string RuleJson(const RetentionRule& rule) {
  return Cat(R"({"selector":)", SelectorJson(rule.selector), R"(,"keep":)",
             Quote(FormatDuration(rule.keep_ms)), "}");
}

std::string EffectJson(const RetentionEffect& effect) {
  return Cat(R"({"block":)", Quote(effect.block), R"(,"minTime":)", effect.range.min,
             R"(,"maxTime":)", effect.range.max, R"(,"wholeBlock":)", JsonBool(effect.whole_block),
             R"(,"series":)", effect.series, R"(,"samples":)", effect.samples, "}");
}

std::string DryRunJson(const RetentionPolicy& policy, const std::vector<RetentionEffect>& effects) {
  uint64_t samples = 0;
  for (const RetentionEffect& effect : effects) samples += effect.samples;
  return Cat(R"({"policy":{"time":)", Quote(FormatDuration(policy.keep_ms)), R"(,"sizeBytes":)",
             policy.max_bytes, R"(,"rules":)", JsonList(policy.rules, RuleJson), R"(},"samples":)",
             samples, R"(,"blocks":)", JsonList(effects, EffectJson), "}");
}

absl::StatusOr<std::vector<Selector>> SelectorsToDelete(const Parameters& parameters) {
  const RegexScope regexes;
  std::vector<Selector> selectors;
  for (const std::string_view text : parameters.GetAll("match[]")) {
    absl::StatusOr<Selector> selector = ParseSelector(text);
    if (selector.ok() && selector->empty()) {
      selector = absl::InvalidArgumentError("a selector needs at least one matcher");
    }
    MR_TRY(InParameter("match[]", selector.status()));
    selectors.push_back(*std::move(selector));
  }
  if (selectors.empty()) return absl::InvalidArgumentError("no match[] parameter provided");
  return selectors;
}

// Leaves `value` as it is if the parameter is absent.
template <typename T>
absl::Status Override(const Parameters& parameters, std::string_view name,
                      absl::StatusOr<T> (*parse)(std::string_view), T& value) {
  if (parameters.Get(name).empty()) return absl::OkStatus();
  const absl::StatusOr<T> parsed = parse(parameters.Get(name));
  if (parsed.ok()) value = *parsed;
  return InParameter(name, parsed.status());
}

}  // namespace

absl::StatusOr<AdminAction> PlanDeleteSeries(const RequestView& request) {
  MR_ASSIGN(const Parameters parameters, Parameters::FromFormAndQuery(request));
  MR_ASSIGN(std::vector<Selector> selectors, SelectorsToDelete(parameters));
  TimeRange range;
  MR_ASSIGN(range.min, parameters.GetTime("start", kMinTime));
  MR_ASSIGN(range.max, parameters.GetTime("end", kMaxTime));
  if (range.empty()) return absl::InvalidArgumentError("end is before start");
  return [selectors = std::move(selectors), range](Db& db, const ReadContext&) -> AdminResult {
    MR_TRY(db.Delete(selectors, range));
    Log(LogLevel::kInfo, "deleted series",
        {{"match", JsonList(selectors, SelectorJson)},
         {"start_ms", range.min},
         {"end_ms", range.max}});
    return Response(204);
  };
}

absl::StatusOr<AdminAction> PlanCleanTombstones(const RequestView&) {
  return [](Db& db, const ReadContext&) -> AdminResult {
    MR_TRY(db.CleanTombstones());
    return Response(204);
  };
}

absl::StatusOr<AdminAction> PlanSnapshot(const RequestView& request) {
  MR_ASSIGN(const Parameters parameters, Parameters::FromFormAndQuery(request));
  MR_ASSIGN(const bool skip_head, parameters.GetBool("skip_head"));
  return [skip_head](Db& db, const ReadContext&) -> AdminResult {
    MR_ASSIGN(const std::string name, db.CreateSnapshot(skip_head));
    return ApiSuccess(Cat(R"({"name":)", Quote(name), "}"));
  };
}

absl::StatusOr<AdminAction> PlanListSnapshots(const RequestView&) {
  return [](Db& db, const ReadContext&) -> AdminResult {
    MR_ASSIGN(const std::vector<SnapshotInfo> snapshots, db.ListSnapshots());
    return ApiSuccess(JsonList(snapshots, SnapshotJson));
  };
}

absl::StatusOr<AdminAction> PlanDeleteSnapshot(const RequestView& request) {
  MR_ASSIGN(std::string name, PercentDecode(request.path.substr(request.path.rfind('/') + 1)));
  return [name = std::move(name)](Db& db, const ReadContext&) -> AdminResult {
    MR_TRY(db.DeleteSnapshot(name));
    return Response(204);
  };
}

absl::StatusOr<AdminAction> PlanRetentionDryRun(const RequestView& request,
                                                const RetentionParser& parse_rules) {
  // The body is YAML whatever its content type says, since curl calls any body a form.
  MR_ASSIGN(Parameters parameters, Parameters::FromQuery(request));
  return [parameters = std::move(parameters), config = std::string(request.body), parse_rules](
             Db& db, const ReadContext& context) -> AdminResult {
    RetentionPolicy policy = db.retention();
    MR_TRY(Override(parameters, "time", ParseDurationMs, policy.keep_ms));
    MR_TRY(Override(parameters, "size", ParseBytes, policy.max_bytes));
    if (!config.empty()) {
      MR_ASSIGN(policy.rules, parse_rules(config));
    }
    MR_ASSIGN(const std::vector<RetentionEffect> effects, db.PreviewRetention(policy, context));
    return ApiSuccess(DryRunJson(policy, effects));
  };
}

}  // namespace millrace
