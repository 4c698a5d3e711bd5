#pragma once

// --memory.limit: the defaults that derive from it, and the thread that enforces it.

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>

#include "base/mutex.h"
#include "db/db.h"
#include "db/limits/memory_guard.h"
#include "server/serve.h"

namespace millrace::server {

// Marks a size that no flag has set, and that is derived from --memory.limit.
inline constexpr uint64_t kFollowsMemory = UINT64_MAX;
inline constexpr uint64_t kMinMemoryLimit = 64 << 20;

// Sets the sizes that no flag has set, hands out the guard's budgets, and tunes the allocator. The
// guard must outlive everything built from `options`. Call it before any other thread starts. Fails
// if the limit is too small, as a cgroup's can be.
absl::Status ShareOutMemory(db::MemoryGuard& guard, ServeOptions& options);

// The time until the next trim of the heap, after one that took so much CPU time. A trim locks the
// allocator's arenas in turn, and the pages that it frees cost a fault when they are used again.
std::chrono::nanoseconds PauseAfterTrim(std::chrono::nanoseconds cost);

// A thread that reports the process's resident memory to the guard, and returns the allocator's
// free memory to the system: every few seconds, and more often when memory is tight.
class MemoryWatch {
 public:
  // `guard` and `db` must outlive it. `cached_bytes` gives the size of the caches outside `db`.
  MemoryWatch(db::MemoryGuard& guard, const db::Db& db, std::function<size_t()> cached_bytes);
  ~MemoryWatch();

 private:
  void Check();
  // Returns false if it is time to stop.
  bool Pause();

  db::MemoryGuard& guard_;
  const db::Db& db_;
  const std::function<size_t()> cached_bytes_;
  std::chrono::steady_clock::time_point next_trim_;
  std::chrono::steady_clock::time_point next_tight_trim_;

  Mutex mutex_;
  CondVar wake_;
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  std::unique_ptr<Executor> thread_;
};

}  // namespace millrace::server
