#pragma once

#include <chrono>
#include <mutex>
#include <thread>

#include <absl/base/thread_annotations.h>

#include "objstore/bucket.h"

namespace millrace::shipping {

// A mutex that is held during requests, which may take hours. So a wait for it can be given up.
class ABSL_LOCKABLE IoMutex {
 public:
  void lock() ABSL_EXCLUSIVE_LOCK_FUNCTION() { mutex_.lock(); }
  void unlock() ABSL_UNLOCK_FUNCTION() { mutex_.unlock(); }

  // Returns false once `context` has ended. It polls, since nothing signals a cancellation.
  bool LockWithin(const objstore::CallContext& context) ABSL_EXCLUSIVE_TRYLOCK_FUNCTION(true) {
    while (!mutex_.try_lock()) {
      if (!context.Check().ok()) return false;
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
    }
    return true;
  }

 private:
  std::mutex mutex_;
};

class ABSL_SCOPED_LOCKABLE IoLock {
 public:
  explicit IoLock(IoMutex& mutex) ABSL_EXCLUSIVE_LOCK_FUNCTION(mutex) : lock_(mutex) {}
  IoLock(IoMutex& mutex, std::adopt_lock_t held) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex)
      : lock_(mutex, held) {}
  ~IoLock() ABSL_UNLOCK_FUNCTION() {}  // NOLINT(modernize-use-equals-default)

 private:
  std::lock_guard<IoMutex> lock_;
};

}  // namespace millrace::shipping
