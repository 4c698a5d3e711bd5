#include "thanos/thread_shifts.h"

namespace millrace::thanos {

ThreadShifts::Shift::Shift(ThreadShifts& shifts, bool may_rest)
    : shifts_(shifts), may_rest_(may_rest) {
  if (may_rest_) shifts_.Rest();
  period_began_ = Clock::now();
}

void ThreadShifts::Shift::Worked(Clock::time_point began, Clock::time_point ended) {
  constexpr std::chrono::milliseconds kPeriod(50);
  busy_ += ended - began;
  const Clock::duration period = ended - period_began_;
  if (period < kPeriod) return;
  // The library's own work, which is not counted, takes about as long again.
  if (busy_ > period / 3) {
    shifts_.CallAnother();
  } else if (may_rest_ && busy_ < period / 8) {
    shifts_.Rest();
    ended = Clock::now();
  }
  period_began_ = ended;
  busy_ = {};
}

void ThreadShifts::CallAnother() {
  const MutexLock lock(mutex_);
  is_one_wanted_ = true;
  called_.NotifyOne();
}

void ThreadShifts::End() {
  const MutexLock lock(mutex_);
  has_ended_ = true;
  called_.NotifyAll();
}

void ThreadShifts::Rest() {
  const MutexLock lock(mutex_);
  while (!is_one_wanted_ && !has_ended_) called_.Wait(mutex_);
  is_one_wanted_ = false;
}

}  // namespace millrace::thanos
