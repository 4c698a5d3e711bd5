#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include <absl/container/flat_hash_map.h>

#include "rules/evaluation/output.h"
#include "rules/plan/plan.h"

namespace millrace::rules {

// By the key of a rule, with a mark for an alert's second metric.
using LiveSeriesByRule = absl::flat_hash_map<std::string, LiveSeries>;

// One evaluation of a group. A group has at most one at a time.
struct Turn {
  std::shared_ptr<const Plan> plan;
  const Group* group;
  Timestamp step;
  int64_t missed_steps;    // Just before it.
  bool is_last;            // The group was removed, and only its series are to be ended.
  LiveSeriesByRule* live;  // The turn's own, until it ends.
};

// Decides which group runs when. For one thread at a time.
class Schedule {
 public:
  // Groups that were slow last time run at most `max_slow` at once, so they cannot hold up all the
  // others.
  explicit Schedule(size_t max_slow) : max_slow_(max_slow) {}

  void Set(const std::shared_ptr<const Plan>& plan, Timestamp now);

  // Of the groups that are due, the one that has waited longest.
  std::optional<Turn> Take(Timestamp now);
  void End(const Turn& turn, bool was_slow);

  // The first time after `now` at which a group is due, or kMaxTime.
  Timestamp NextDue(Timestamp now) const;
  size_t running() const { return running_; }

 private:
  struct Entry {
    std::shared_ptr<const Plan> plan;
    const Group* group = nullptr;
    Timestamp next_step = 0;
    bool is_removed = false;
    bool is_running = false;
    bool is_slow = false;
    LiveSeriesByRule live;
  };

  void Enqueue(const std::string& key, const Entry& entry);
  void Requeue(Timestamp now);

  const size_t max_slow_;
  std::map<std::string, Entry> entries_;
  std::set<std::pair<Timestamp, std::string>> queue_;  // Of those that do not run.
  size_t running_ = 0;
  size_t running_slow_ = 0;
  Timestamp last_now_ = kMinTime;
};

}  // namespace millrace::rules
