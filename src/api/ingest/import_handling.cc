#include "api/ingest/import_handling.h"

#include <algorithm>

#include "base/text.h"
#include "base/text_scan.h"
#include "db/inspect/store_state.h"
#include "db/retention/retention.h"

namespace millrace::api {
namespace {

absl::Status CheckChangedName(std::string_view parameter, std::string_view name) {
  if (!name.empty() && name != kMetricNameLabel && IsValidUtf8(name)) return absl::OkStatus();
  return BadParameter(parameter, Cat("no label named ", Quote(name), " can be changed"));
}

absl::StatusOr<formats::Relabeling> GetRelabeling(const Parameters& parameters) {
  formats::Relabeling relabeling;
  for (const std::string_view text : parameters.GetAll("add_label")) {
    std::string_view value = text;
    const std::string_view name = TakeUntil(value, '=');
    if (value.empty() || !IsValidUtf8(value))
      return BadParameter("add_label", Cat(Quote(text), " is not NAME=VALUE"));
    MR_TRY(CheckChangedName("add_label", name));
    relabeling.added[std::string(name)] = value;
  }
  for (const std::string_view name : parameters.GetAll("drop_label")) {
    if (name.find('=') != name.npos)
      return BadParameter("drop_label", "an import takes a name without a value");
    MR_TRY(CheckChangedName("drop_label", name));
    relabeling.dropped.emplace(name);
  }
  return relabeling;
}

}  // namespace

absl::StatusOr<ImportHandling> ImportHandling::From(const Parameters& parameters) {
  ImportHandling handling;
  MR_ASSIGN(handling.relabeling, GetRelabeling(parameters));
  MR_ASSIGN(handling.join_series, parameters.GetBool("join_series"));
  MR_ASSIGN(handling.allow_overwrites, parameters.GetBool("allow_overwrites"));
  MR_ASSIGN(handling.dry_run, parameters.GetBool("dry_run"));
  const std::string_view rate = parameters.Get("max_samples_per_second");
  const std::optional<uint64_t> number = ParseInt<uint64_t>(rate.empty() ? "0" : rate);
  if (!number) return BadParameter("max_samples_per_second", Cat(Quote(rate), " is not a count"));
  handling.max_samples_per_second = *number;
  handling.group = parameters.Get("group");
  handling.file = parameters.Get("file");
  MR_ASSIGN(handling.end_group, parameters.GetBool("end_group"));
  MR_ASSIGN(handling.report_ages, parameters.GetBool("report_ages"));
  if (handling.group.size() > 64) return BadParameter("group", "it has over 64 bytes");
  if (handling.group.empty() && (handling.end_group || !handling.file.empty()))
    return BadParameter("group", "file and end_group need it");
  return handling;
}

storage::ImportRetention RetentionOfImport(const db::Db& db, const tenancy::TenantAppender& sink) {
  const auto held = [&db] { return db.state().retention_span; };
  db::RetentionPolicy in_force = db.retention();
  if (in_force.keep_ms == 0 && in_force.max_bytes == 0 && in_force.rules.empty())
    return {.held = held};
  const auto keep_ms = [policy = std::move(in_force), sink](LabelsView labels) -> int64_t {
    if (policy.rules.empty()) return policy.keep_ms;
    const Labels stored = sink.StoredLabels(labels);
    const Timestamp cutoff = db::RetentionCutoffs(policy, 0, 0).CutoffFor(stored.view());
    return cutoff == kMinTime ? 0 : -cutoff;
  };
  return {keep_ms, held};
}

absl::Status ImportRelabeler::Apply(LabelsView labels, std::vector<LabelView>& out) {
  constexpr size_t kBytesPerSeries = 64;
  sorted_.assign(labels.begin(), labels.end());
  std::ranges::sort(sorted_);
  const absl::Status apart = may_join_ ? absl::OkStatus() : joins_.Remember(relabeler_, sorted_);
  relabeler_.Apply(sorted_, out);
  if (!apart.ok()) return absl::InvalidArgumentError(apart.message());
  return reservation_.GrowTo(joins_.size() * kBytesPerSeries);
}

}  // namespace millrace::api
