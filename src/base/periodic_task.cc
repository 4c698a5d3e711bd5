#include "base/periodic_task.h"

#include <chrono>
#include <utility>

#include "base/log.h"
#include "base/log_limiter.h"

namespace millrace::inline base {

void TaskPause::Wait() {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(1);
  const MutexLock lock(mutex_);
  while (!skip_ && wake_.WaitUntil(mutex_, deadline)) continue;
  skip_ = false;
}

void TaskPause::Skip() {
  const MutexLock lock(mutex_);
  skip_ = true;
  wake_.NotifyOne();
}

PeriodicTask::PeriodicTask(const std::string& name, std::function<absl::Status()> work,
                           std::shared_ptr<TaskPause> pause)
    : pause_(std::move(pause)), thread_(NewThreadPool(name, 1)) {
  thread_->Post([this, name, work = std::move(work)] {
    LogLimiter failure_log;
    for (pause_->Wait(); !stopping_; pause_->Wait()) {
      const absl::Status status = work();
      if (status.ok() || absl::IsCancelled(status)) continue;
      if (const auto suppressed = failure_log.Admit()) {
        Log(LogLevel::kError, "background work failed, and will be tried again",
            {{"work", name}, {"err", status}, {"suppressed", *suppressed}});
      }
    }
  });
}

PeriodicTask::~PeriodicTask() {
  stopping_ = true;
  pause_->Skip();
}

}  // namespace millrace::inline base
