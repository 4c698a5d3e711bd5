#pragma once

#include <optional>

#include "base/mutex.h"
#include "db/catalog/catalog.h"
#include "db/db.h"

namespace millrace::db {

// Counts the retention's grace periods down, and tells the operator what they still keep.
// Thread-safe.
class GraceWatch {
 public:
  // Both must outlive it.
  GraceWatch(const Clock& clock, Catalog& catalog) : clock_(clock), catalog_(catalog) {}

  // For one thread at a time. `pause` is as for EstimatePendingExpiry().
  absl::Status RunDueWork(uint64_t wal_bytes, absl::FunctionRef<absl::Status()> pause);
  // Call after a change of the policy.
  void Invalidate();

  std::optional<PendingExpiry> pending() const;

 private:
  const Clock& clock_;
  Catalog& catalog_;

  mutable Mutex mutex_;
  std::optional<int64_t> estimated_at_ms_ ABSL_GUARDED_BY(mutex_);
  PendingExpiry estimate_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace millrace::db
