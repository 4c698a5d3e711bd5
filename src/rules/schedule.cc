#include "rules/schedule.h"

#include <algorithm>

namespace millrace::rules {

void Schedule::Set(const std::shared_ptr<const Plan>& plan, Timestamp now) {
  for (const Group& group : plan->groups()) {
    Entry& entry = entries_[group.key];
    if (entry.group == nullptr || entry.is_removed || entry.group->grid != group.grid ||
        entry.group->spec.offset_ms != group.spec.offset_ms) {
      entry.next_step = group.grid.FirstFrom(now - group.spec.offset_ms);
    }
    entry.plan = plan;
    entry.group = &group;
  }
  for (auto& [key, entry] : entries_) entry.is_removed = entry.plan != plan;
  Requeue(now);
}

void Schedule::Enqueue(const std::string& key, const Entry& entry) {
  const GroupSpec& spec = entry.group->spec;
  // A removed group waits, since its rules may have moved to a group that has yet to run.
  const int64_t delay_ms = spec.offset_ms + (entry.is_removed ? 2 * spec.interval_ms : 0);
  // Groups that start together share a wake-up and a sync.
  const Grid beats = {.interval_ms = std::clamp<int64_t>(spec.interval_ms / 15, 1, kSecondMs)};
  queue_.emplace(beats.FirstFrom(entry.next_step + delay_ms), key);
}

void Schedule::Requeue(Timestamp now) {
  queue_.clear();
  for (auto& [key, entry] : entries_) {
    // After the clock has gone back, alerts must not wait until it returns.
    const Group& group = *entry.group;
    const Timestamp upcoming = group.grid.FirstFrom(now - group.spec.offset_ms);
    if (entry.next_step > upcoming + group.grid.interval_ms) entry.next_step = upcoming;
    if (!entry.is_running) Enqueue(key, entry);
  }
}

std::optional<Turn> Schedule::Take(Timestamp now) {
  if (now < std::exchange(last_now_, now)) Requeue(now);
  for (auto next = queue_.begin(); next != queue_.end() && next->first <= now; ++next) {
    Entry& entry = entries_.at(next->second);
    if (entry.is_slow && running_slow_ >= max_slow_) continue;
    queue_.erase(next);
    const Group& group = *entry.group;
    const Timestamp step =
        entry.is_removed ? entry.next_step : group.grid.LastUpTo(now - group.spec.offset_ms);
    const int64_t missed = (step - entry.next_step) / group.grid.interval_ms;
    entry.next_step = step + group.grid.interval_ms;
    entry.is_running = true;
    ++running_;
    running_slow_ += entry.is_slow;
    return Turn{entry.plan, &group, step, missed, entry.is_removed, &entry.live};
  }
  return std::nullopt;
}

void Schedule::End(const Turn& turn, bool was_slow) {
  const std::string& key = turn.group->key;
  Entry& entry = entries_.at(key);
  --running_;
  running_slow_ -= std::exchange(entry.is_slow, was_slow);
  entry.is_running = false;
  if (turn.is_last && entry.is_removed) {
    entries_.erase(key);
  } else {
    Enqueue(key, entry);
  }
}

Timestamp Schedule::NextDue(Timestamp now) const {
  const auto next = queue_.lower_bound({now + 1, ""});
  return next != queue_.end() ? next->first : kMaxTime;
}

}  // namespace millrace::rules
