#pragma once

#include <cstdint>
#include <set>

#include "base/mutex.h"

namespace millrace::peers {

// Knows when each piece of work that is still running began. Thread-safe.
class RunningWork {
 public:
  // The work runs while this exists.
  class Entry {
   public:
    Entry(RunningWork& work, int64_t now_ms) : work_(work), began_ms_(now_ms) {
      const MutexLock lock(work_.mutex_);
      work_.began_ms_.insert(began_ms_);
    }
    ~Entry() {
      const MutexLock lock(work_.mutex_);
      work_.began_ms_.erase(work_.began_ms_.find(began_ms_));
    }
    Entry(const Entry&) = delete;
    Entry& operator=(const Entry&) = delete;

   private:
    RunningWork& work_;
    const int64_t began_ms_;
  };

  int64_t OldestAgeMs(int64_t now_ms) const {
    const MutexLock lock(mutex_);
    return began_ms_.empty() ? 0 : now_ms - *began_ms_.begin();
  }

 private:
  mutable Mutex mutex_;
  std::multiset<int64_t> began_ms_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace millrace::peers
