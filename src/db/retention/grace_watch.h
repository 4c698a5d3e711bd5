#pragma once

#include <optional>

#include "base/mutex.h"
#include "db/catalog/catalog.h"
#include "db/db.h"
#include "db/retention/pending_expiry.h"

namespace millrace::db {

// Counts the retention's grace periods down, and tells the operator what they still keep.
// Thread-safe.
class GraceWatch {
 public:
  // All must outlive it.
  GraceWatch(const Clock& clock, const DbOptions& options, Catalog& catalog)
      : clock_(clock), options_(options), catalog_(catalog) {}

  // For one thread at a time. `pause` is as for EstimatePendingExpiry().
  absl::Status RunDueWork(StoreRoom room, absl::FunctionRef<absl::Status()> pause);
  // Call after a change of the policy.
  void Invalidate();

  std::optional<PendingExpiry> pending() const;

 private:
  const Clock& clock_;
  const DbOptions& options_;
  Catalog& catalog_;

  mutable Mutex mutex_;
  std::optional<int64_t> estimated_at_ms_ ABSL_GUARDED_BY(mutex_);
  PendingExpiry estimate_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace millrace::db
