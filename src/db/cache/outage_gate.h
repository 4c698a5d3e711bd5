#pragma once

#include <chrono>
#include <string>

#include <absl/functional/function_ref.h>

#include "base/mutex.h"
#include "objstore/bucket.h"

namespace millrace::db {

// While the bucket is down, lets one request at a time find out whether it still is. Otherwise the
// queries that wait for it would take every turn from those of local data. Thread-safe.
class OutageGate {
 public:
  // `patience` is how long the other requests wait for that one's result.
  explicit OutageGate(std::chrono::milliseconds patience) : patience_(patience) {}

  // Returns the result of `request`, or else the error that showed the outage.
  absl::StatusOr<std::string> Pass(const objstore::CallContext& context,
                                   absl::FunctionRef<absl::StatusOr<std::string>()> request);

 private:
  const std::chrono::milliseconds patience_;
  Mutex mutex_;
  CondVar changed_;
  absl::Status outage_ ABSL_GUARDED_BY(mutex_);
  bool is_probing_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace millrace::db
