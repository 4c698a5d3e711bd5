#include "rules/evaluation/alerts.h"

#include <absl/container/flat_hash_set.h>

#include "base/text.h"
#include "model/serialization.h"
#include "rules/saved_time.h"

namespace millrace::rules {
namespace {

// A resolved alert is sent again for this long, in case an Alertmanager has missed it.
constexpr int64_t kResolvedRetentionMs = 15 * kMinuteMs;

}  // namespace

std::string_view NameOf(AlertState state) {
  if (state == AlertState::kInactive) return "inactive";
  return state == AlertState::kPending ? "pending" : "firing";
}

absl::Status AlertSet::Update(std::vector<Alert> found, const RuleSpec& rule, uint64_t limit,
                              Timestamp now, const Uptime& uptime) {
  absl::flat_hash_set<const Alert*> hits;
  for (Alert& fresh : found) {
    const auto [entry, is_new] = alerts_.try_emplace(fresh.labels);
    Alert& alert = entry->second;
    hits.insert(&alert);
    if (is_new || alert.state == AlertState::kInactive) {
      alert = std::move(fresh);
      alert.active_at = now;
      alert.earlier_downtime_ms = uptime.downtime_ms;
      has_changed_ = true;
    } else {
      alert.value = fresh.value;
      alert.annotations = std::move(fresh.annotations);
      has_changed_ |= std::exchange(alert.keep_firing_since, std::nullopt).has_value();
      if (alert.deleted_at && now > *alert.deleted_at) {
        alert.deleted_at.reset();
        has_changed_ = true;
      }
    }
  }
  const bool is_catching_up = uptime.catching_up.Contains(now);
  uint64_t active = 0;
  for (auto entry = alerts_.begin(); entry != alerts_.end();) {
    Alert& alert = entry->second;
    const bool is_restored = alert.active_at < uptime.catching_up.min;
    if (hits.contains(&alert)) {
      if (!is_catching_up || is_restored) FireIfDue(alert, rule, now, uptime);
    } else if (!(is_catching_up && is_restored) && !NoteMiss(alert, rule, now)) {
      entry = alerts_.erase(entry);
      has_changed_ = true;
      continue;
    }
    active += alert.state != AlertState::kInactive;
    ++entry;
  }
  if (limit == 0 || active <= limit) return absl::OkStatus();
  alerts_.clear();
  has_changed_ = true;
  return absl::OutOfRangeError(Cat("exceeded limit of ", limit, " with ", active, " alerts"));
}

bool AlertSet::NoteMiss(Alert& alert, const RuleSpec& rule, Timestamp now) {
  if (alert.state == AlertState::kPending) return false;
  if (alert.state == AlertState::kInactive) {
    // One that was restored after a long downtime may never have been sent.
    return now - alert.resolved_at <= kResolvedRetentionMs || !alert.sent_at;
  }
  if (!alert.keep_firing_since) {
    alert.keep_firing_since = now;
    has_changed_ = true;
  }
  if (now - *alert.keep_firing_since < rule.keep_firing_ms) return true;
  alert.state = AlertState::kInactive;
  alert.resolved_at = now;
  alert.sent_at.reset();
  has_changed_ = true;
  return true;
}

void AlertSet::FireIfDue(Alert& alert, const RuleSpec& rule, Timestamp now, const Uptime& uptime) {
  const int64_t down_ms = uptime.downtime_ms - alert.earlier_downtime_ms;
  const bool is_due = std::max<int64_t>(now - alert.active_at - down_ms, 0) >= rule.for_ms;
  if (alert.state == AlertState::kPending && is_due) {
    alert.state = AlertState::kFiring;
    alert.fired_at = now;
    alert.waited_ms = rule.for_ms;
    has_changed_ = true;
  } else if (alert.state == AlertState::kFiring && !is_due && rule.for_ms > alert.waited_ms) {
    alert.state = AlertState::kPending;  // A reload has raised `for`.
    alert.sent_at.reset();
    has_changed_ = true;
  }
}

bool AlertSet::NoteDelete(const storage::DeletePredicate& deletion, int64_t offset_ms,
                          Timestamp now) {
  bool has_any = false;
  std::vector<LabelView> labels;
  for (auto& [own, alert] : alerts_) {
    if (deletion.range.max < alert.active_at - offset_ms) continue;
    labels.assign(own.view().begin(), own.view().end());
    SetLabel({kMetricNameLabel, kAlertsMetric}, labels);
    if (!deletion.AppliesTo(labels)) continue;
    alert.deleted_at = now;
    has_any = true;
  }
  return has_any;
}

Outputs AlertSet::SeriesAt(Timestamp step, std::string_view metric) const {
  Outputs series;
  std::vector<LabelView> labels;
  absl::flat_hash_set<uint64_t> seen;  // Two alerts may differ only in a label named alertstate.
  for (const auto& [own, alert] : alerts_) {
    if (alert.state == AlertState::kInactive) continue;
    labels.assign(own.view().begin(), own.view().end());
    SetLabel({kMetricNameLabel, metric}, labels);
    if (metric == kAlertsMetric) SetLabel({"alertstate", NameOf(alert.state)}, labels);
    Output output = Output::Of(labels);
    const int64_t value = metric == kAlertsMetric ? 1 : FloorDivide(alert.active_at, kSecondMs);
    output.Add(step, ToBits(static_cast<double>(value)));
    if (seen.insert(output.hash).second) series.push_back(std::move(output));
  }
  return series;
}

std::vector<Alert> AlertSet::TakeUnsent(Timestamp now, int64_t resend_delay_ms) {
  std::vector<Alert> unsent;
  for (auto& [labels, alert] : alerts_) {
    const bool is_known =
        alert.sent_at && *alert.sent_at <= now && now <= *alert.sent_at + resend_delay_ms;
    if (alert.state == AlertState::kPending || is_known) continue;
    alert.sent_at = now;
    unsent.push_back(alert);
  }
  return unsent;
}

std::string AlertSet::Encode() const {
  ByteBuffer out;
  for (const auto& [labels, alert] : alerts_) {
    if (alert.deleted_at) continue;
    PackLabels(labels.view(), out);
    PackLabels(alert.annotations.view(), out);
    PutFixed(out, alert.value);
    PutVarint(out, static_cast<uint8_t>(alert.state));
    for (const int64_t number :
         {alert.active_at, alert.fired_at, alert.resolved_at,
          alert.keep_firing_since.value_or(kMinTime), alert.earlier_downtime_ms, alert.waited_ms}) {
      PutSigned(out, number);
    }
  }
  return std::string(out.view());
}

AlertSet AlertSet::Decode(std::string_view bytes) {
  AlertSet set;
  std::vector<LabelView> labels;
  for (ByteReader in(bytes); !in.empty();) {
    Alert alert;
    UnpackCanonicalLabels(in, labels);
    alert.labels.Assign(labels);
    UnpackLabels(in, labels);
    alert.annotations.Assign(labels);
    alert.value = in.Fixed<double>();
    const uint64_t state = in.Varint();
    alert.state = static_cast<AlertState>(state);
    alert.active_at = ReadSavedTime(in);
    alert.fired_at = ReadSavedTime(in);
    alert.resolved_at = ReadSavedTime(in);
    ByteReader since = in;
    if (in.Signed() != kMinTime) alert.keep_firing_since = ReadSavedTime(since);
    alert.earlier_downtime_ms = ReadSavedTime(in);
    alert.waited_ms = ReadSavedTime(in);
    if (!in.ok() || !since.ok() || state > static_cast<uint8_t>(AlertState::kFiring)) return {};
    set.alerts_.emplace(alert.labels, alert);
  }
  return set;
}

}  // namespace millrace::rules
