#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

namespace millrace::notifier {

// An alert as it is sent. Queues share it.
struct Notification {
  std::string identity;  // Its labels and its start.
  int64_t ends_at_ms = 0;
  std::string json;
};

using NotificationPtr = std::shared_ptr<const Notification>;

// What waits for one Alertmanager, from the oldest on. A repeat of a waiting alert takes its place,
// so an outage fills the queue only with changes. A resolution is no repeat, and waits behind the
// firing alert. For one thread at a time.
class AlertQueue {
 public:
  using Time = std::chrono::steady_clock::time_point;
  // By place in the queue.
  using Batch = std::map<uint64_t, NotificationPtr>;

  explicit AlertQueue(size_t max_bytes) : max_bytes_(max_bytes) {}

  // Returns how many of the oldest alerts were dropped to make room.
  size_t Push(NotificationPtr alert, Time now);

  // The oldest alerts, which stay in the queue. At least one, unless it is empty.
  Batch Front(size_t max_alerts, size_t max_bytes) const;
  // A repeat that has come meanwhile moves to the back, unless newer news of its alert waits.
  void Remove(const Batch& batch, Time now);

  size_t size() const { return entries_.size(); }
  bool empty() const { return entries_.empty(); }
  // How long the oldest alert has waited.
  double DelaySeconds(Time now) const;

 private:
  struct Entry {
    NotificationPtr alert;
    Time since;
  };
  using Entries = std::map<uint64_t, Entry>;

  void Erase(Entries::iterator entry);

  const size_t max_bytes_;
  Entries entries_;
  std::map<std::string, uint64_t> latest_;  // The last place of each identity.
  uint64_t next_place_ = 0;
  size_t bytes_ = 0;
};

}  // namespace millrace::notifier
