#include "base/work_queue.h"

#include <pthread.h>

#include <algorithm>
#include <cstdint>

namespace millrace::inline base {

WorkQueue::~WorkQueue() {
  {
    const MutexLock lock(mutex_);
    stopping_ = true;
  }
  wake_.NotifyAll();
  for (std::thread& thread : threads_) thread.join();
}

void WorkQueue::StartAllThreads() {
  const MutexLock lock(mutex_);
  while (threads_.size() < max_threads_) threads_.emplace_back([this] { Work(); });
}

void WorkQueue::Post(Task task) { TryPost(std::move(task), SIZE_MAX); }

bool WorkQueue::TryPost(Task task, size_t max_waiting) {
  {
    const MutexLock lock(mutex_);
    if (unfinished_ >= max_threads_ && unfinished_ - max_threads_ >= max_waiting) return false;
    tasks_.push_back(std::move(task));
    if (threads_.size() < std::min(++unfinished_, max_threads_)) {
      threads_.emplace_back([this] { Work(); });
    }
  }
  wake_.NotifyOne();
  return true;
}

bool WorkQueue::has_waiting() const {
  const MutexLock lock(mutex_);
  return unfinished_ > max_threads_;
}

void WorkQueue::Work() {
  constexpr size_t kLongestThreadName = 15;
  pthread_setname_np(pthread_self(), name_.substr(0, kLongestThreadName).c_str());
  mutex_.lock();
  while (true) {
    while (!stopping_ && tasks_.empty()) wake_.Wait(mutex_);
    if (tasks_.empty()) return mutex_.unlock();
    Task task = std::move(tasks_.front());
    tasks_.pop_front();
    mutex_.unlock();
    std::exchange(task, nullptr)();
    mutex_.lock();
    --unfinished_;
  }
}

}  // namespace millrace::inline base
