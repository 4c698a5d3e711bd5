#include "db/cache/outage_gate.h"

#include <algorithm>

namespace millrace::db {

absl::StatusOr<std::string> OutageGate::Pass(
    const objstore::CallContext& context,
    absl::FunctionRef<absl::StatusOr<std::string>()> request) {
  const auto began = std::chrono::steady_clock::now();
  bool is_probe = false;
  {
    const MutexLock lock(mutex_);
    while (!outage_.ok() && is_probing_) {
      if (!changed_.WaitUntil(mutex_, std::min(began + patience_, context.deadline)) &&
          !outage_.ok()) {
        return outage_;
      }
    }
    is_probe = !outage_.ok();
    is_probing_ |= is_probe;
  }
  absl::StatusOr<std::string> result = request();
  const absl::Status& status = result.status();
  // A query may run out of time in a request that had only just begun.
  const bool has_hung =
      absl::IsDeadlineExceeded(status) && std::chrono::steady_clock::now() - began > 4 * patience_;
  const MutexLock lock(mutex_);
  if (absl::IsUnavailable(status) || has_hung) {
    outage_ = absl::UnavailableError(status.message());
  } else if (!absl::IsDeadlineExceeded(status) && !absl::IsCancelled(status)) {
    outage_ = absl::OkStatus();
  }
  if (is_probe) is_probing_ = false;
  changed_.NotifyAll();
  return result;
}

}  // namespace millrace::db
