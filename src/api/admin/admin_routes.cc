#include "api/admin/admin_routes.h"

#include <algorithm>
#include <set>
#include <string>
#include <utility>

#include <absl/strings/str_join.h>

#include "api/envelope.h"
#include "api/json_object.h"
#include "api/parameters.h"
#include "api/query/query_parameters.h"
#include "base/log.h"
#include "base/text.h"
#include "config/config_file.h"
#include "model/regex_scope.h"
#include "model/selector_text.h"
#include "storage/transfer/export.h"

namespace millrace::api {
namespace {

JsonObject SnapshotJson(const db::SnapshotInfo& snapshot) {
  return JsonObject()
      .Quoted("name", snapshot.name)
      .Number("bytes", snapshot.bytes)
      .Number("pinnedBytes", snapshot.pinned_bytes);
}

JsonObject RuleJson(const db::RetentionRule& rule) {
  JsonObject json = JsonObject()
                        .Quoted("selector", FormatSelector(rule.selector))
                        .Quoted("keep", FormatDuration(rule.keep_ms));
  return rule.priority == 0 ? json : json.Number("priority", rule.priority);
}

JsonObject EffectJson(const db::RetentionEffect& effect) {
  return JsonObject()
      .Quoted("block", effect.block)
      .Number("minTime", effect.range.min)
      .Number("maxTime", effect.range.max)
      .Bool("wholeBlock", effect.whole_block)
      .Number("series", effect.series)
      .Number("samples", effect.samples);
}

JsonObject DryRunJson(const db::RetentionPolicy& policy,
                      const std::vector<db::RetentionEffect>& effects) {
  uint64_t samples = 0;
  for (const db::RetentionEffect& effect : effects) samples += effect.samples;
  return JsonObject()
      .Json("policy", JsonObject()
                          .Quoted("time", FormatDuration(policy.keep_ms))
                          .Number("sizeBytes", policy.max_bytes)
                          .Json("rules", JsonList(policy.rules, RuleJson)))
      .Number("samples", samples)
      .Json("blocks", JsonList(effects, EffectJson));
}

absl::StatusOr<std::vector<Selector>> SelectorsToDelete(const Parameters& parameters) {
  const RegexScope regexes;
  MR_ASSIGN(std::vector<Selector> selectors, InParameter("match[]", ReadSelectors(parameters)));
  if (std::ranges::any_of(selectors, &Selector::empty)) {
    return BadParameter("match[]", "a selector needs at least one matcher");
  }
  if (selectors.empty()) return absl::InvalidArgumentError("no match[] parameter provided");
  return selectors;
}

// The deleted series may contain a secret, so only label names are logged, never values.
std::string MatchedLabelNames(const std::vector<Selector>& selectors) {
  std::set<std::string> names;
  for (const Selector& selector : selectors) {
    for (const Matcher& matcher : selector) names.emplace(matcher.name());
  }
  return absl::StrJoin(names, ",");
}

AdminResult PreviewDelete(const storage::Queryable& stored, const std::vector<Selector>& selectors,
                          TimeRange range, storage::ReadContext context) {
  context.cache_samples = false;
  MR_ASSIGN(const std::unique_ptr<storage::SeriesSet> list,
            storage::SelectAny(stored, selectors, range, context));
  const std::unique_ptr<storage::SeriesIterator> iter = list->NewIterator();
  uint64_t series = 0;
  uint64_t samples = 0;
  for (size_t i = 0; i < list->size(); ++i) {
    MR_TRY(iter->Seek(i));
    const uint64_t before = samples;
    for (bool more = true; more;) {
      MR_ASSIGN(const storage::SampleBatchView batch, iter->Next());
      samples += batch.size();
      more = !batch.empty();
    }
    if (samples > before) ++series;
  }
  return ApiSuccess(JsonObject().Number("series", series).Number("samples", samples));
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

absl::StatusOr<ScopedAction> PlanDeleteSeries(const storage::ReplicaJoiner& replicas,
                                              const http::RequestView& request) {
  MR_ASSIGN(const Parameters parameters,
            Parameters::Strictly(request, {"match[]", "start", "end", "dry_run"}));
  MR_ASSIGN(const bool dry_run, parameters.GetBool("dry_run"));
  MR_ASSIGN(std::vector<Selector> selectors, SelectorsToDelete(parameters));
  TimeRange range;
  MR_ASSIGN(range.min, parameters.GetTime("start", kMinTime));
  MR_ASSIGN(range.max, parameters.GetTime("end", kMaxTime));
  if (range.empty()) return absl::InvalidArgumentError("end is before start");
  return [&replicas, selectors = std::move(selectors), range, dry_run](
             const StoreView& store, const storage::ReadContext& context) mutable -> AdminResult {
    for (Selector& selector : selectors)
      MR_TRY(replicas.MatchStoredValues(*store.PinWithExpired(), range, context, selector));
    if (dry_run) return PreviewDelete(*store.PinWithExpired(), selectors, range, context);
    MR_TRY(store.Delete(selectors, range));
    Log(LogLevel::kInfo, "deleted series",
        {{"selectors", selectors.size()},
         {"tenant", store.requester().lane},
         {"label_names", MatchedLabelNames(selectors)},
         {"start_ms", range.min},
         {"end_ms", range.max}});
    return http::Response(204);
  };
}

absl::StatusOr<AdminAction> PlanCleanTombstones(const http::RequestView& request) {
  MR_ASSIGN(const Parameters parameters, Parameters::Strictly(request, {"end_grace"}));
  MR_ASSIGN(const bool end_grace, parameters.GetBool("end_grace"));
  return [end_grace](db::Db& db, const storage::ReadContext& context) -> AdminResult {
    // Both steps run even if the first fails: on a full disk, each may free the space that the
    // other needs.
    absl::Status status = end_grace ? db.EndRetentionGrace() : absl::OkStatus();
    status.Update(db.CleanTombstones(context));
    MR_TRY(status);
    return http::Response(204);
  };
}

absl::StatusOr<AdminAction> PlanSnapshot(const http::RequestView& request) {
  MR_ASSIGN(const Parameters parameters, Parameters::FromFormAndQuery(request));
  MR_ASSIGN(const bool skip_head, parameters.GetBool("skip_head"));
  return [skip_head](db::Db& db, const storage::ReadContext&) -> AdminResult {
    MR_ASSIGN(const std::string name, db.CreateSnapshot(skip_head));
    return ApiSuccess(JsonObject().Quoted("name", name).Quoted("storeId", db.store_id()));
  };
}

absl::StatusOr<AdminAction> PlanListSnapshots(const http::RequestView&) {
  return [](db::Db& db, const storage::ReadContext&) -> AdminResult {
    MR_ASSIGN(const std::vector<db::SnapshotInfo> snapshots, db.ListSnapshots());
    return ApiSuccess(JsonList(snapshots, SnapshotJson));
  };
}

absl::StatusOr<AdminAction> PlanDeleteSnapshot(const http::RequestView& request) {
  MR_TRY(Parameters::Strictly(request, {}).status());
  MR_ASSIGN(std::string name, PercentDecode(request.path.substr(request.path.rfind('/') + 1)));
  return [name = std::move(name)](db::Db& db, const storage::ReadContext&) -> AdminResult {
    MR_TRY(db.DeleteSnapshot(name));
    return http::Response(204);
  };
}

absl::StatusOr<AdminAction> PlanBeginBackup(backup::BackupTracker* backups,
                                            const http::RequestView& request) {
  MR_TRY(Parameters::Strictly(request, {}).status());
  return [backups](db::Db& db, const storage::ReadContext&) -> AdminResult {
    MR_ASSIGN(const std::string name, backups->Begin(db));
    return ApiSuccess(JsonObject().Quoted("name", name).Quoted("storeId", db.store_id()));
  };
}

absl::StatusOr<AdminAction> PlanEndBackup(backup::BackupTracker* backups,
                                          const http::RequestView& request) {
  MR_ASSIGN(const Parameters parameters, Parameters::Strictly(request, {"name", "succeeded"}));
  MR_ASSIGN(const bool succeeded, parameters.GetBool("succeeded"));
  return [backups, name = std::string(parameters.Get("name")), succeeded](
             db::Db& db, const storage::ReadContext&) -> AdminResult {
    MR_TRY(backups->End(db, name, succeeded));
    return http::Response(204);
  };
}

absl::StatusOr<AdminAction> PlanRetentionDryRun(const http::RequestView& request) {
  // The body is read as YAML whatever its Content-Type, because curl labels any body as a form.
  MR_ASSIGN(Parameters parameters, Parameters::FromQuery(request));
  // Rejects unknown names, or a typo would preview a different policy.
  MR_TRY(parameters.AllowOnly({"time", "size"}));
  return [parameters = std::move(parameters), yaml = std::string(request.body)](
             db::Db& db, const storage::ReadContext& context) -> AdminResult {
    db::RetentionPolicy policy = db.retention();
    MR_TRY(Override(parameters, "time", ParseDurationMs, policy.keep_ms));
    MR_TRY(Override(parameters, "size", ParseBytes, policy.max_bytes));
    if (!yaml.empty()) {
      MR_ASSIGN(config::Config proposed, config::ParseConfig(yaml));
      policy.rules = std::move(proposed.retention);
    }
    MR_ASSIGN(const std::vector<db::RetentionEffect> effects, db.PreviewRetention(policy, context));
    return ApiSuccess(DryRunJson(policy, effects));
  };
}

}  // namespace millrace::api
