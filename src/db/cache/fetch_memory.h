#pragma once

#include <cstdint>

#include <absl/functional/function_ref.h>

#include "base/mutex.h"
#include "objstore/bucket.h"

namespace millrace::db {

// Bounds the bytes of the ranges that are on their way from the bucket. A fetch waits for room, and
// does not fail for want of it. Thread-safe.
class FetchMemory {
 public:
  explicit FetchMemory(uint64_t limit_bytes) : limit_bytes_(limit_bytes) {}

  // Runs `fetch` once `bytes` fit, or nothing else runs. Returns its result, or that of `context`.
  absl::Status Hold(uint64_t bytes, const objstore::CallContext& context,
                    absl::FunctionRef<absl::Status()> fetch);
  uint64_t used_bytes() const;

 private:
  const uint64_t limit_bytes_;
  mutable Mutex mutex_;
  CondVar freed_;
  uint64_t used_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace millrace::db
