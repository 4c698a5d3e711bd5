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

  // `file` is loaded, and must outlive it.
  explicit ExpiryWatch(StateFile& file);

  // Call it every few seconds, and before IntactSteps(). A longer retention does not bring back
  // what a shorter one has removed, so it remembers how far earlier policies had come.
  void Observe(const db::ReadMark& mark);

  // Those of `steps` that depend on no expired sample.
  TimeRange IntactSteps(std::span<const Input> inputs, TimeRange steps, const db::ReadMark& mark,
                        const storage::Queryable& stored,
                        const storage::ReadContext& context) const;

 private:
  StateFile& file_;
  mutable Mutex mutex_;
  uint64_t policy_hash_ ABSL_GUARDED_BY(mutex_) = 0;
  Timestamp cutoff_ ABSL_GUARDED_BY(mutex_) = kMinTime;  // The latest of that policy, rounded up.
  Timestamp earlier_cutoff_ ABSL_GUARDED_BY(mutex_) = kMinTime;
};

}  // namespace millrace::rules
