#include "db/cache/fetch_memory.h"

#include <chrono>

namespace millrace::db {

absl::Status FetchMemory::Hold(uint64_t bytes, const objstore::CallContext& context,
                               absl::FunctionRef<absl::Status()> fetch) {
  constexpr std::chrono::milliseconds kTimeBetweenChecks(50);
  {
    const MutexLock lock(mutex_);
    while (used_bytes_ > 0 && used_bytes_ + bytes > limit_bytes_) {
      MR_TRY(context.Check());
      freed_.WaitUntil(mutex_, std::chrono::steady_clock::now() + kTimeBetweenChecks);
    }
    used_bytes_ += bytes;
  }
  absl::Status status = fetch();
  const MutexLock lock(mutex_);
  used_bytes_ -= bytes;
  freed_.NotifyAll();
  return status;
}

uint64_t FetchMemory::used_bytes() const {
  const MutexLock lock(mutex_);
  return used_bytes_;
}

}  // namespace millrace::db
