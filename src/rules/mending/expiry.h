#pragma once

#include <span>
#include <string>

#include "db/read/read_mark.h"
#include "rules/plan/inputs.h"
#include "rules/state_file.h"

namespace millrace::rules {

// Knows which steps have lost inputs to the retention. Those must stay as they were recorded.
// Thread-safe.
class ExpiryWatch {
 public:
  static constexpr const char* kKey = "expiry";

  // `file` is loaded. Both arguments must outlive it.
  ExpiryWatch(StateFile& file, std::span<const std::string> replica_labels);

  // Call it every few seconds, and before Examine(). A longer retention does not bring back
  // what a shorter one has removed, so it remembers how far earlier policies had come.
  void Observe(const db::ReadMark& mark);

  struct Findings {
    TimeRange intact;  // The steps that read no expired time.
    // A gauge's total sums all of its past. If the steps read such totals, this is the oldest
    // delta that is left, and the time before which such deltas may have expired.
    Timestamp oldest_delta = kMaxTime;
    Timestamp delta_cutoff = kMinTime;
  };
  absl::StatusOr<Findings> Examine(std::span<const Input> inputs, TimeRange steps,
                                   const db::ReadMark& mark, const storage::Queryable& stored,
                                   const storage::ReadContext& context) const;

 private:
  StateFile& file_;
  const std::span<const std::string> replica_labels_;
  mutable Mutex mutex_;
  uint64_t policy_hash_ ABSL_GUARDED_BY(mutex_) = 0;
  Timestamp cutoff_ ABSL_GUARDED_BY(mutex_) = kMinTime;  // The latest of that policy, rounded up.
  Timestamp earlier_cutoff_ ABSL_GUARDED_BY(mutex_) = kMinTime;
};

}  // namespace millrace::rules
