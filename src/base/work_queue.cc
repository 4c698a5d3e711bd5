#include "base/work_queue.h"

#include <pthread.h>

#include <algorithm>
#include <cstdint>

namespace millrace::inline base {

WorkQueue::~WorkQueue() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void WorkQueue::StartAllThreads() {
  const std::lock_guard lock(mutex_);
  while (threads_.size() < max_threads_) threads_.emplace_back([this] { Work(); });
}

void WorkQueue::Post(Task task) { TryPost(std::move(task), SIZE_MAX); }

bool WorkQueue::TryPost(Task task, size_t max_waiting) {
  {
    const std::lock_guard lock(mutex_);
    if (unfinished_ >= max_threads_ && unfinished_ - max_threads_ >= max_waiting) return false;
    tasks_.push_back(std::move(task));
    if (threads_.size() < std::min(++unfinished_, max_threads_)) {
      threads_.emplace_back([this] { Work(); });
    }
  }
  wake_.notify_one();
  return true;
}

bool WorkQueue::has_waiting() const {
  const std::lock_guard lock(mutex_);
  return unfinished_ > max_threads_;
}

void WorkQueue::Work() {
  constexpr size_t kLongestThreadName = 15;
  pthread_setname_np(pthread_self(), name_.substr(0, kLongestThreadName).c_str());
  std::unique_lock lock(mutex_);
  while (true) {
    wake_.wait(lock, [this] { return stopping_ || !tasks_.empty(); });
    if (tasks_.empty()) return;
    Task task = std::move(tasks_.front());
    tasks_.pop_front();
    lock.unlock();
    std::exchange(task, nullptr)();
    lock.lock();
    --unfinished_;
  }
}

}  // namespace millrace::inline base
