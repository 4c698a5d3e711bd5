#pragma once

#include <chrono>
#include <cstddef>

#include "base/mutex.h"

namespace millrace::thanos {

// Keeps no more of a queue's threads at work than its load needs. Threads that wait in gRPC take
// turns at its one epoll set, and wake each other several times a call. The first always works.
class ThreadShifts {
 public:
  using Clock = std::chrono::steady_clock;

  // One thread's account of its time. A thread other than the first starts at rest, so the
  // constructor may block.
  class Shift {
   public:
    Shift(ThreadShifts& shifts, bool may_rest);

    // Call it after each piece of work. It may wake another thread, or block until this one is
    // needed again.
    void Worked(Clock::time_point began, Clock::time_point ended);

   private:
    ThreadShifts& shifts_;
    const bool may_rest_;
    Clock::time_point period_began_;
    Clock::duration busy_{0};
  };

  // Wakes a thread, if one rests.
  void CallAnother();
  // No thread rests after this.
  void End();

 private:
  void Rest();

  Mutex mutex_;
  CondVar called_;
  bool is_one_wanted_ ABSL_GUARDED_BY(mutex_) = false;
  bool has_ended_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace millrace::thanos
