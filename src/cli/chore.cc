#include "cli/chore.h"

#include <chrono>
#include <utility>

#include "base/log.h"
#include "http/log_limiter.h"

namespace millrace {

Chore::Chore(const std::string& name, ThreadPriority priority, std::function<absl::Status()> work)
    : thread_(NewThreadPool(name, 1, priority)) {
  thread_->Post([this, name, work = std::move(work)] {
    LogLimiter failure_log;
    while (Pause()) {
      const absl::Status status = work();
      if (status.ok() || absl::IsCancelled(status)) continue;
      if (const auto suppressed = failure_log.Admit()) {
        Log(LogLevel::kError, "background work failed, and will be tried again",
            {{"work", name}, {"err", status}, {"suppressed", *suppressed}});
      }
    }
  });
}

Chore::~Chore() {
  const std::lock_guard lock(mutex_);
  stopping_ = true;
  wake_.notify_one();
}

bool Chore::Pause() {
  std::unique_lock lock(mutex_);
  return !wake_.wait_for(lock, std::chrono::seconds(1), [this] { return stopping_; });
}

}  // namespace millrace
