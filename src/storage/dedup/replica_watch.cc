#include "storage/dedup/replica_watch.h"

#include <algorithm>
#include <array>

#include "base/log.h"
#include "base/text.h"
#include "storage/dedup/dropped_labels.h"
#include "storage/dedup/series_groups.h"

namespace millrace::storage {
namespace {

constexpr auto kUsualReplicaLabels = std::to_array<std::string_view>(
    {"replica", "replica_id", "ha_replica", "prom_replica", "prometheus_ha", "receive_replica"});

constexpr std::chrono::milliseconds kPausePerSeries(10);
constexpr std::chrono::milliseconds kMaxCheckPause = std::chrono::minutes(5);

}  // namespace

ReplicaWatch::ReplicaWatch(const ReplicaJoiner& joiner) : joiner_(joiner) {
  for (const std::string_view label : kUsualReplicaLabels) {
    if (!joiner.JoinsOn(label)) suspects_.push_back({.label = std::string(label)});
  }
}

void ReplicaWatch::CheckRecent(const Queryable& source, Timestamp now) {
  for (Suspect& suspect : suspects_) Check(suspect, suspect.of_recent_data, source, now, {});
}

std::vector<std::string> ReplicaWatch::Found() const {
  const Time now = std::chrono::steady_clock::now();
  std::vector<std::string> labels;
  const std::lock_guard lock(mutex_);
  for (const Suspect& suspect : suspects_) {
    if (now < suspect.shown_until) labels.push_back(suspect.label);
  }
  return labels;
}

std::string ReplicaWatch::Notice(std::string_view label) {
  return Cat("some up series differ only in the label \"", label,
             "\". If it names the replicas of a Prometheus pair, sums count everything twice: "
             "start Millrace with --query.replica-label=",
             label);
}

// A read that fails finds nothing: queries of that data report the error themselves.
bool ReplicaWatch::Check(Suspect& suspect, Result& last, const Queryable& source, Timestamp end,
                         const ReadContext& context) {
  const Time now = std::chrono::steady_clock::now();
  if (const std::lock_guard lock(mutex_); now < last.valid_until) return last.found;
  const Matcher up[] = {*Matcher::Create(MatchType::kEqual, kMetricNameLabel, "up"),
                        *Matcher::Create(MatchType::kNotEqual, suspect.label, "")};
  const std::unique_ptr<Queryable> joined = joiner_.Join(source);
  auto series = joined->Select(up, {SaturatingAdd(end, -kHourMs), end}, context);
  if (!series.ok()) return false;
  const auto count = static_cast<int64_t>((*series)->size());
  const bool found = absl::IsInvalidArgument(
      DropLabels(*std::move(series), {{.name = suspect.label}}, context).status());

  const std::lock_guard lock(mutex_);
  last = {found,
          now + std::min<std::chrono::milliseconds>(count * kPausePerSeries, kMaxCheckPause)};
  if (!found) return false;
  suspect.shown_until = now + 2 * kMaxCheckPause;
  if (!std::exchange(suspect.is_logged, true)) Log(LogLevel::kWarn, Notice(suspect.label));
  return true;
}

absl::StatusOr<std::unique_ptr<SeriesSet>> WatchedSource::Select(std::span<const Matcher> selector,
                                                                 TimeRange range,
                                                                 const ReadContext& context) const {
  MR_ASSIGN(std::unique_ptr<SeriesSet> list, source_.Select(selector, range, context));
  for (size_t i = 0; i < watch_.suspects_.size() && list->size() > 0; ++i) {
    ReplicaWatch::Suspect& suspect = watch_.suspects_[i];
    const uint32_t bit = uint32_t{1} << i;
    if ((met_ & bit) != 0 || !list->MayHaveLabel(suspect.label)) continue;
    if (!watch_.Check(suspect, suspect.of_queries, source_, range.max, context)) continue;
    MR_ASSIGN(const bool has_label, HasAnyLabel(*list, {&suspect.label, 1}, context));
    if (has_label) met_ |= bit;
  }
  return list;
}

std::vector<std::string> WatchedSource::Notices() const {
  std::vector<std::string> notices;
  for (size_t i = 0; i < watch_.suspects_.size(); ++i) {
    if ((met_ >> i & 1) != 0) notices.push_back(ReplicaWatch::Notice(watch_.suspects_[i].label));
  }
  return notices;
}

}  // namespace millrace::storage
