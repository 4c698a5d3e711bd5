#pragma once

#include <cstddef>
#include <deque>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "base/executor.h"
#include "base/mutex.h"

namespace millrace::inline base {

// Runs tasks in order on threads that it starts only when all the others are busy. Destroying it
// finishes every task that it took.
class WorkQueue final : public Executor {
 public:
  WorkQueue(std::string name, size_t max_threads)
      : name_(std::move(name)), max_threads_(max_threads) {}
  ~WorkQueue() override;

  // Starts every thread now, so that no task waits for a thread to start or fails because none can.
  void StartAllThreads();

  void Post(Task task) override;
  size_t concurrency() const override { return max_threads_; }

  // Returns false, and drops `task`, if more than `max_waiting` tasks would then wait for a thread.
  bool TryPost(Task task, size_t max_waiting);
  // Whether a task waits for a thread.
  bool has_waiting() const;

 private:
  void Work();

  const std::string name_;
  const size_t max_threads_;

  mutable Mutex mutex_;
  CondVar wake_;
  std::deque<Task> tasks_ ABSL_GUARDED_BY(mutex_);
  size_t unfinished_ ABSL_GUARDED_BY(mutex_) = 0;
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  std::vector<std::thread> threads_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace millrace::inline base
