#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <string>

#include "base/executor.h"
#include "base/mutex.h"
#include "base/status.h"

namespace millrace::inline base {

// The pause between the runs of a PeriodicTask. Thread-safe.
class TaskPause {
 public:
  // Blocks for one second, or until Skip() is called.
  void Wait();
  // Ends the pause that is under way, or else the next one.
  void Skip();

 private:
  Mutex mutex_;
  CondVar wake_;
  bool skip_ ABSL_GUARDED_BY(mutex_) = false;
};

// Runs `work` on a thread of its own, with a pause before each run, and logs its errors. Destroying
// it waits for a run that has begun.
class PeriodicTask {
 public:
  PeriodicTask(const std::string& name, std::function<absl::Status()> work,
               std::shared_ptr<TaskPause> pause = std::make_shared<TaskPause>());
  ~PeriodicTask();

 private:
  const std::shared_ptr<TaskPause> pause_;
  std::atomic<bool> stopping_ = false;
  std::unique_ptr<Executor> thread_;
};

}  // namespace millrace::inline base
