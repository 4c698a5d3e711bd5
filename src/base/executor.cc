#include "base/executor.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <vector>

namespace millrace {
namespace {

class ThreadPool final : public Executor {
 public:
  ThreadPool(const std::string& name, size_t threads) {
    constexpr size_t kLongestThreadName = 15;
    for (size_t i = 0; i < threads; ++i) {
      threads_.emplace_back([this, name] {
        pthread_setname_np(pthread_self(), name.substr(0, kLongestThreadName).c_str());
        Work();
      });
    }
  }

  ~ThreadPool() override {
    {
      const std::lock_guard lock(mutex_);
      stopping_ = true;
    }
    wake_.notify_all();
    for (std::thread& thread : threads_) thread.join();
  }

  void Post(Task task) override {
    {
      const std::lock_guard lock(mutex_);
      tasks_.push_back(std::move(task));
    }
    wake_.notify_one();
  }

  size_t concurrency() const override { return threads_.size(); }

 private:
  void Work() {
    while (true) {
      std::unique_lock lock(mutex_);
      wake_.wait(lock, [this] { return stopping_ || !tasks_.empty(); });
      if (tasks_.empty()) return;
      Task task = std::move(tasks_.front());
      tasks_.pop_front();
      lock.unlock();
      task();
    }
  }

  std::mutex mutex_;
  std::condition_variable wake_;
  std::deque<Task> tasks_;
  bool stopping_ = false;
  std::vector<std::thread> threads_;
};

// Shared with helpers, which may start after the caller has returned and must find nothing to do.
struct ParallelLoop {
  ParallelLoop(size_t items, absl::FunctionRef<void(size_t)> body) : count(items), work(body) {}

  void Run() {
    for (size_t i = next++; i < count; i = next++) {
      work(i);
      if (++finished == count) finished.notify_all();
    }
  }

  const size_t count;
  const absl::FunctionRef<void(size_t)> work;
  std::atomic<size_t> next = 0;
  std::atomic<size_t> finished = 0;
};

}  // namespace

std::unique_ptr<Executor> NewThreadPool(const std::string& name, size_t threads) {
  return std::make_unique<ThreadPool>(name, threads);
}

void ParallelFor(Executor& helpers, size_t count, absl::FunctionRef<void(size_t)> work) {
  const auto loop = std::make_shared<ParallelLoop>(count, work);
  for (size_t i = 1; i < std::min(count, helpers.concurrency()); ++i) {
    helpers.Post([loop] { loop->Run(); });
  }
  loop->Run();
  for (size_t seen = loop->finished; seen != count; seen = loop->finished)
    loop->finished.wait(seen);
}

size_t UsableCores() {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof(cores), &cores) == 0) return CPU_COUNT(&cores);
  return std::max(1U, std::thread::hardware_concurrency());
}

}  // namespace millrace
