#pragma once

// The life of an alert: pending, firing, resolved.

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "rules/evaluation/output.h"
#include "rules/spec.h"

namespace millrace::rules {

inline constexpr std::string_view kAlertsMetric = "ALERTS";
inline constexpr std::string_view kAlertsForStateMetric = "ALERTS_FOR_STATE";

// The values are stored, and rise with urgency.
enum class AlertState : uint8_t { kInactive = 0, kPending = 1, kFiring = 2 };
std::string_view NameOf(AlertState state);

struct Alert {
  Labels labels;
  Labels annotations;
  double value = 0;
  AlertState state = AlertState::kPending;
  Timestamp active_at = 0;
  Timestamp fired_at = 0;     // Unless it is pending.
  Timestamp resolved_at = 0;  // If it is inactive.
  std::optional<Timestamp> keep_firing_since;
  int64_t earlier_downtime_ms = 0;  // Uptime::downtime_ms at `active_at`.
  int64_t waited_ms = 0;            // The rule's `for` at `fired_at`.
  std::optional<Timestamp> sent_at;
  // Its series were deleted then. It is not saved, unless a later evaluation finds it again.
  std::optional<Timestamp> deleted_at;
};

// How the server's restarts bear on alerts.
struct Uptime {
  int64_t downtime_ms = 0;  // Of all restarts together.
  // From the start until senders have had time to catch up. Meanwhile a missing series may only be
  // late, so no alert from before it ends, and no new one fires.
  TimeRange catching_up = TimeRange::Empty();
};

// The alerts of one rule, with those that were resolved lately.
class AlertSet {
 public:
  // Takes the alerts that an evaluation at `now` found. Over `limit`, it forgets all and fails.
  absl::Status Update(std::vector<Alert> found, const RuleSpec& rule, uint64_t limit, Timestamp now,
                      const Uptime& uptime);

  // Leaves the alerts whose series `deletion` takes out of Encode(), since labels may be secret.
  // They still resolve. `offset_ms` is the group's. Returns whether there are any.
  bool NoteDelete(const storage::DeletePredicate& deletion, int64_t offset_ms, Timestamp now);

  // By their labels.
  const std::map<Labels, Alert>& all() const { return alerts_; }
  // ALERTS, or ALERTS_FOR_STATE.
  Outputs SeriesAt(Timestamp step, std::string_view metric) const;
  // Those that Alertmanagers should hear of now, which it marks as sent.
  std::vector<Alert> TakeUnsent(Timestamp now, int64_t resend_delay_ms);

  // Whether more than values and annotations has changed since the last call.
  bool TakeChanged() { return std::exchange(has_changed_, false); }
  std::string Encode() const;
  // Malformed bytes give no alerts.
  static AlertSet Decode(std::string_view bytes);

 private:
  // Returns false if the alert is to be forgotten.
  bool NoteMiss(Alert& alert, const RuleSpec& rule, Timestamp now);
  void FireIfDue(Alert& alert, const RuleSpec& rule, Timestamp now, const Uptime& uptime);

  std::map<Labels, Alert> alerts_;
  bool has_changed_ = false;
};

}  // namespace millrace::rules
