#include "base/executor.h"

#include <algorithm>
#include <atomic>
#include <thread>

#include "base/work_queue.h"

namespace millrace::inline base {
namespace {

// Shared with the worker tasks. One may start after the caller has returned, and then finds no
// work.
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
  auto pool = std::make_unique<WorkQueue>(name, threads);
  pool->StartAllThreads();
  return pool;
}

void ParallelFor(Executor& workers, size_t count, absl::FunctionRef<void(size_t)> work) {
  const auto loop = std::make_shared<ParallelLoop>(count, work);
  for (size_t i = 1; i < std::min(count, workers.concurrency()); ++i) {
    workers.Post([loop] { loop->Run(); });
  }
  loop->Run();
  for (size_t seen = loop->finished; seen != count; seen = loop->finished)
    loop->finished.wait(seen);
}

}  // namespace millrace::inline base
