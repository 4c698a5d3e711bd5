#pragma once

// What a rule or a group has done so far. It outlives reloads.

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "base/mutex.h"
#include "base/status.h"
#include "rules/evaluation/alerts.h"
#include "rules/evaluation/window_memory.h"
#include "rules/mending/backlog.h"
#include "rules/mending/ledger.h"

namespace millrace::rules {

struct LastEvaluation {
  std::optional<Timestamp> at;  // Absent before the first.
  double seconds = 0;
  // The rest is for rules.
  absl::Status status;
  uint64_t samples = 0;  // That it read.
  uint64_t series = 0;   // That it gave.
};

struct RuleState {
  // The last step whose evaluation has begun. A later step cannot have missed a write.
  std::atomic<Timestamp> begun = kMinTime;
  // The steps up to this time were recorded under a shorter offset, by this rule or an earlier one
  // of its name. Live evaluation writes nothing at them.
  std::atomic<Timestamp> floor = kMinTime;
  WindowMemory windows;  // Only for the group's running evaluation.

  // Lock order: this, then the state file's.
  Mutex mutex;
  LastEvaluation last ABSL_GUARDED_BY(mutex);
  AlertSet alerts ABSL_GUARDED_BY(mutex);
  Ledger ledger ABSL_GUARDED_BY(mutex);
  bool has_unsaved_claims ABSL_GUARDED_BY(mutex) = false;  // A repair adds many, one at a time.
  Backlog backlog ABSL_GUARDED_BY(mutex);
  // Those since its last evaluation began.
  std::vector<std::shared_ptr<const storage::DeletePredicate>> deletes ABSL_GUARDED_BY(mutex);
};

struct GroupState {
  std::atomic<uint64_t> missed_intervals = 0;
  Mutex mutex;
  LastEvaluation last ABSL_GUARDED_BY(mutex);
};

}  // namespace millrace::rules
