#include "notifier/alert_queue.h"

namespace millrace::notifier {
namespace {

size_t QueuedBytes(const Notification& alert) {
  constexpr size_t kOverheadBytes = 256;
  return kOverheadBytes + 2 * alert.identity.size() + alert.json.size();
}

}  // namespace

size_t AlertQueue::Push(NotificationPtr alert, Time now) {
  bytes_ += QueuedBytes(*alert);
  const auto [latest, is_new] = latest_.try_emplace(alert->identity);
  Entry* const waiting = is_new ? nullptr : &entries_.at(latest->second);
  if (waiting != nullptr && alert->ends_at_ms >= waiting->alert->ends_at_ms) {
    bytes_ -= QueuedBytes(*waiting->alert);
    waiting->alert = std::move(alert);
  } else {
    latest->second = next_place_++;
    entries_.emplace(latest->second, Entry{std::move(alert), now});
  }
  size_t dropped = 0;
  for (; bytes_ > max_bytes_; ++dropped) Erase(entries_.begin());
  return dropped;
}

AlertQueue::Batch AlertQueue::Front(size_t max_alerts, size_t max_bytes) const {
  Batch batch;
  size_t bytes = 0;
  for (const auto& [place, entry] : entries_) {
    bytes += entry.alert->json.size();
    if (!batch.empty() && (batch.size() == max_alerts || bytes > max_bytes)) break;
    batch.emplace(place, entry.alert);
  }
  return batch;
}

void AlertQueue::Remove(const Batch& batch, Time now) {
  for (const auto& [place, alert] : batch) {
    const auto entry = entries_.find(place);
    if (entry == entries_.end()) continue;
    const NotificationPtr current = entry->second.alert;
    const bool is_latest = latest_.at(alert->identity) == place;
    Erase(entry);
    // At the front, alerts that are repeated often could keep the others waiting for ever.
    if (current != alert && is_latest) Push(current, now);
  }
}

double AlertQueue::DelaySeconds(Time now) const {
  return empty() ? 0 : std::chrono::duration<double>(now - entries_.begin()->second.since).count();
}

void AlertQueue::Erase(Entries::iterator entry) {
  const Notification& alert = *entry->second.alert;
  bytes_ -= QueuedBytes(alert);
  const auto latest = latest_.find(alert.identity);
  if (latest->second == entry->first) latest_.erase(latest);
  entries_.erase(entry);
}

}  // namespace millrace::notifier
