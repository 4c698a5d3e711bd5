#pragma once

#include <cstddef>
#include <optional>

#include "base/mutex.h"
#include "base/status.h"

namespace millrace::db {

// Lets threads prepare numbered tasks side by side, and deliver them one at a time, in order. The
// oldest task always has the turn, so some thread can always go on. Thread-safe.
class Turns {
 public:
  explicit Turns(size_t tasks) : tasks_(tasks) {}

  // The next task, unless none is left or one has failed.
  std::optional<size_t> Claim() {
    const MutexLock lock(mutex_);
    if (claimed_ == tasks_ || !status_.ok()) return std::nullopt;
    return claimed_++;
  }

  // Whether Await() would return at once.
  bool IsReady(size_t task) const {
    const MutexLock lock(mutex_);
    return turn_ == task || !status_.ok();
  }
  // Returns once all earlier tasks have ended, or with the error of any task.
  absl::Status Await(size_t task) {
    const MutexLock lock(mutex_);
    while (turn_ != task && status_.ok()) changed_.Wait(mutex_);
    return status_;
  }
  // Ends a task. It must have the turn, unless it has failed.
  void End(const absl::Status& outcome) {
    const MutexLock lock(mutex_);
    status_.Update(outcome);
    ++turn_;
    changed_.NotifyAll();
  }

  // The first error.
  absl::Status status() const {
    const MutexLock lock(mutex_);
    return status_;
  }

 private:
  const size_t tasks_;
  mutable Mutex mutex_;
  CondVar changed_;
  size_t claimed_ ABSL_GUARDED_BY(mutex_) = 0;
  size_t turn_ ABSL_GUARDED_BY(mutex_) = 0;
  absl::Status status_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace millrace::db
