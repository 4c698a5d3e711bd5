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
    if (!joiner.JoinsOn(label)) labels_.emplace_back(label);
  }
  suspects_.resize(labels_.size());
}

void ReplicaWatch::CheckRecent(const Queryable& source, Timestamp now) {
  for (size_t i = 0; i < labels_.size(); ++i) Check(i, &Suspect::of_recent_data, source, now, {});
}

std::vector<std::string> ReplicaWatch::Found() const {
  const Time now = std::chrono::steady_clock::now();
  std::vector<std::string> labels;
  const MutexLock lock(mutex_);
  for (size_t i = 0; i < labels_.size(); ++i) {
    if (now < suspects_[i].shown_until) labels.push_back(labels_[i]);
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
bool ReplicaWatch::Check(size_t suspect, Result Suspect::*result, const Queryable& source,
                         Timestamp end, const ReadContext& context) {
  const Time now = std::chrono::steady_clock::now();
  const std::string& label = labels_[suspect];
  if (const MutexLock lock(mutex_); now < (suspects_[suspect].*result).valid_until)
    return (suspects_[suspect].*result).found;
  const Matcher up[] = {*Matcher::Create(MatchType::kEqual, kMetricNameLabel, "up"),
                        *Matcher::Create(MatchType::kNotEqual, label, "")};
  const std::unique_ptr<Queryable> joined = joiner_.Join(source);
  auto series = joined->Select(up, {SaturatingAdd(end, -kHourMs), end}, context);
  if (!series.ok()) return false;
  const auto count = static_cast<int64_t>((*series)->size());
  const bool found =
      absl::IsInvalidArgument(DropLabels(*std::move(series), {{.name = label}}, context).status());

  const MutexLock lock(mutex_);
  Suspect& state = suspects_[suspect];
  state.*result = {
      found, now + std::min<std::chrono::milliseconds>(count * kPausePerSeries, kMaxCheckPause)};
  if (!found) return false;
  state.shown_until = now + 2 * kMaxCheckPause;
  if (!std::exchange(state.is_logged, true)) Log(LogLevel::kWarn, Notice(label));
  return true;
}

absl::StatusOr<std::unique_ptr<SeriesSet>> WatchedSource::Select(std::span<const Matcher> selector,
                                                                 TimeRange range,
                                                                 const ReadContext& context) const {
  MR_ASSIGN(std::unique_ptr<SeriesSet> list, source_.Select(selector, range, context));
  if (watch_ == nullptr) return list;
  for (size_t i = 0; i < watch_->labels_.size() && list->size() > 0; ++i) {
    const std::string& label = watch_->labels_[i];
    const uint32_t bit = uint32_t{1} << i;
    if ((met_ & bit) != 0 || !list->MayHaveLabel(label)) continue;
    may_have_met_ = true;
    if (!watch_->Check(i, &ReplicaWatch::Suspect::of_queries, source_, range.max, context))
      continue;
    MR_ASSIGN(const bool has_label, HasAnyLabel(*list, {&label, 1}, context));
    if (has_label) met_ |= bit;
  }
  return list;
}

std::vector<std::string> WatchedSource::Notices() const {
  std::vector<std::string> notices;
  for (size_t i = 0; watch_ != nullptr && i < watch_->labels_.size(); ++i) {
    if ((met_ >> i & 1) != 0) notices.push_back(ReplicaWatch::Notice(watch_->labels_[i]));
  }
  return notices;
}

}  // namespace millrace::storage
