#include "db/limits/series_limiter.h"

#include <algorithm>

#include "base/log.h"
#include "model/selector_text.h"

namespace millrace::db {
namespace {

// Longer than any useful scrape interval.
constexpr int64_t kHeadRefillMs = 5 * kMinuteMs;

using SeriesVisitor = absl::FunctionRef<void(LabelsView)>;

absl::Status VisitSelected(const absl::StatusOr<storage::MergeInput>& selected,
                           SeriesVisitor visit) {
  MR_TRY(selected.status());
  const std::unique_ptr<storage::SeriesIterator> iter = selected->series->NewIterator();
  for (size_t series = 0; series < selected->series->size(); ++series) {
    MR_TRY(iter->Seek(series));
    visit(iter->labels());
  }
  return absl::OkStatus();
}

// A series may be visited more than once. A damaged block is logged and skipped.
void VisitSeriesIn(const Version& version, TimeRange range, SeriesVisitor visit) {
  absl::Status status;
  for (size_t head = 0; head < version.heads.size(); ++head)
    status.Update(VisitSelected(version.SelectHead(head, {}, range, {}), visit));
  for (size_t block = 0; block < version.files.size(); ++block) {
    if (version.manifest.blocks[block].stats.range.Overlaps(range))
      status.Update(VisitSelected(version.SelectBlock(block, {}, range, {}), visit));
  }
  if (!status.ok()) Log(LogLevel::kWarn, "cannot count all active series", {{"err", status}});
}

// `before` is the table under the old rules, if they had one. It is more exact than the stored
// timestamps.
void CountStoredSeries(const Version& version, int64_t now_ms, int64_t idle_ms,
                       const ActiveSeries* before, const SeriesCheck& check) {
  ActiveSeries& active = *check.active;
  const auto force_add = [&](LabelsView labels) {
    if ((before == nullptr || before->IsAdded(labels)) && !check.Drops(labels))
      active.ForceAdd(labels);
  };
  const Timestamp newest = version.newest_sample();
  const auto since = [idle_ms](Timestamp end) { return TimeRange{SaturatingAdd(end, -idle_ms)}; };
  if (before != nullptr) {
    VisitSeriesIn(version, since(std::min(newest, now_ms)), force_add);
    return active.ReserveAllOf(*before);
  }
  VisitSeriesIn(version, since(now_ms), force_add);
  // If the newest sample is old, either it was imported or the server was down. Reserve those
  // series, so that they are admitted if clients resume writing them.
  if (newest < now_ms - idle_ms / static_cast<int64_t>(ActiveSeries::kIdlePeriods))
    VisitSeriesIn(version, since(newest), [&](LabelsView labels) { active.Reserve(labels); });
}

}  // namespace

bool SeriesCheck::Drops(LabelsView labels) const {
  return std::ranges::any_of(drop, [labels](const Selector& one) { return Matches(one, labels); });
}

std::shared_ptr<const SeriesCheck> SeriesLimiter::current() const {
  const MutexLock lock(check_mutex_);
  return check_;
}

void SeriesLimiter::Publish(SeriesCheck check) {
  std::shared_ptr<const SeriesCheck> next;
  check.epoch = ++last_epoch_;
  if (check.active != nullptr || !check.drop.empty())
    next = std::make_shared<SeriesCheck>(std::move(check));
  const MutexLock lock(check_mutex_);
  check_.swap(next);
}

void SeriesLimiter::Set(const SeriesRules& rules, const Version& version, int64_t now_ms) {
  const MutexLock setting(set_mutex_);
  const std::shared_ptr<const SeriesCheck> old = current();
  const std::shared_ptr<ActiveSeries> before = old != nullptr ? old->active : nullptr;
  SeriesCheck check = {.drop = rules.drop};
  // A new drop rule also needs a recount, so that its series stop counting at once.
  const auto text = [](const Selector& selector) { return FormatSelector(selector); };
  if (rules.limits.empty()) {
    check.active = nullptr;
  } else if (before != nullptr && std::ranges::equal(old->drop, rules.drop, {}, text, text) &&
             before->TrySetLimits(rules.limits)) {
    check.active = before;
  } else {
    check.active = std::make_shared<ActiveSeries>(rules.limits, max_bytes_);
    CountStoredSeries(version, now_ms, rules.limits.idle_ms, before.get(), check);
  }
  ListLimits(rules.limits, check.active);

  const MutexLock changing(change_mutex_);
  period_ms_ = rules.limits.idle_ms / static_cast<int64_t>(ActiveSeries::kIdlePeriods);
  if (check.active != before) period_start_ms_ = now_ms;
  Publish(std::move(check));
}

void SeriesLimiter::ListLimits(const SeriesLimits& limits,
                               const std::shared_ptr<ActiveSeries>& active) {
  fills_.clear();
  std::vector<std::string> labels;
  if (limits.series != 0) labels.emplace_back();
  for (const auto& [label, of_values] : limits.per_label) labels.push_back(label);
  for (const std::string& label : labels) {
    fills_.emplace_back(
        registry_,
        MetricName{"millrace_series_limit_fill_ratio",
                   "The used part of a limit on active series, for the label's fullest value. "
                   "Without a label, of the limit in all.",
                   {{"label", label}}},
        [active, label] { return active->Fill(label); });
  }
}

void SeriesLimiter::Tick(const head::Head& open, int64_t now_ms) {
  const MutexLock changing(change_mutex_);
  if (open.live_series() >= recent_head_series_ || now_ms - recent_head_ms_ > kHeadRefillMs) {
    recent_head_series_ = open.live_series();
    recent_head_ms_ = now_ms;
  }
  const std::shared_ptr<const SeriesCheck> check = current();
  period_start_ms_ = std::min(period_start_ms_, now_ms);
  if (check == nullptr || check->active == nullptr || now_ms - period_start_ms_ < period_ms_)
    return;
  period_start_ms_ = now_ms;
  // Start the period first, so that no series gets the new epoch while it is counted in the old
  // period.
  check->active->StartNextPeriod();
  Publish(*check);
}

uint64_t SeriesLimiter::CountActive(const head::Head& open) const {
  const std::shared_ptr<const SeriesCheck> check = current();
  if (check != nullptr && check->active != nullptr) return check->active->count();
  return std::max<uint64_t>(open.live_series(), recent_head_series_);
}

}  // namespace millrace::db
