#pragma once

#include <cstdint>
#include <string>

#include <absl/container/flat_hash_map.h>
#include <absl/functional/function_ref.h>

#include "base/mutex.h"
#include "db/retention/retention.h"

namespace millrace::db {

// The part of a block that is deleted or expired, and still on the disk.
struct RemovedPart {
  uint64_t series = 0;  // Those with nothing left.
  uint64_t samples = 0;
  uint64_t bytes = 0;
};

// Estimates those parts from the blocks' indexes, as if all series had one scrape interval. It
// scans a block only when its deletes or its cutoffs have changed. Thread-safe.
class RemovedData {
 public:
  // For one thread at a time. `pause` is called before each scan, and its error ends the work.
  absl::Status Update(const Version& version, const RetentionCutoffs& cutoffs,
                      const storage::ReadContext& context, absl::FunctionRef<absl::Status()> pause);

  // As of the last Update(). Nothing for a block that could not be read.
  RemovedPart Of(const std::string& block) const;

 private:
  struct Estimate {
    size_t deletions_key = 0;
    RemovedPart part;
  };

  mutable Mutex mutex_;
  absl::flat_hash_map<std::string, Estimate> by_block_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace millrace::db
