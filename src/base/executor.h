#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include <absl/functional/any_invocable.h>
#include <absl/functional/function_ref.h>

namespace millrace::inline base {

using Task = absl::AnyInvocable<void()>;

// Runs tasks. Thread-safe.
class Executor {
 public:
  virtual ~Executor() = default;
  // Runs `task` once, now or later, on any thread. The caller holds no lock that the task takes.
  virtual void Post(Task task) = 0;
  // How many tasks can run at the same time.
  virtual size_t concurrency() const = 0;
};

// Runs each task inside Post(), which makes a test deterministic.
class InlineExecutor final : public Executor {
 public:
  void Post(Task task) override { task(); }
  size_t concurrency() const override { return 1; }
};

// A fixed set of threads that start tasks in order. Destroying it finishes every posted task.
std::unique_ptr<Executor> NewThreadPool(const std::string& name, size_t threads);

// Calls work(0) to work(count - 1), and returns when all calls have finished. The calling thread
// takes part, along with any free threads of `workers`, so a busy pool cannot block it.
void ParallelFor(Executor& workers, size_t count, absl::FunctionRef<void(size_t)> work);

}  // namespace millrace::inline base
