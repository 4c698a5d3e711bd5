#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "base/mutex.h"
#include "base/periodic_task.h"
#include "storage/transfer/import_group.h"

namespace millrace::api {

// The groups of imports that have not ended, each under its tenant and a name that the client
// chose. One that no request has held for a while is forgotten. Thread-safe.
class ImportGroups {
 public:
  struct Entry {
    Entry(const std::string& spool_dir, MemoryBudget* memory) : group(spool_dir, memory) {}

    Mutex mutex;
    storage::ImportGroup group ABSL_GUARDED_BY(mutex);
  };

  static constexpr size_t kMaxPerTenant = 100;
  static constexpr std::chrono::minutes kMaxIdle{10};

  ImportGroups(std::string spool_dir, MemoryBudget* memory);

  // Starts the group if there is none. Unavailable if the tenant has too many.
  absl::StatusOr<std::shared_ptr<Entry>> Join(std::string_view tenant, std::string_view name);
  // Removes the group. An unknown one has no files.
  std::shared_ptr<Entry> Take(std::string_view tenant, std::string_view name);
  // A thread of its own calls this.
  void ForgetIdle(std::chrono::steady_clock::time_point now);

 private:
  struct Open {
    std::shared_ptr<Entry> entry;
    std::chrono::steady_clock::time_point last_used;
  };

  const std::string spool_dir_;
  MemoryBudget* const memory_;
  Mutex mutex_;
  std::map<std::pair<std::string, std::string>, Open> open_ ABSL_GUARDED_BY(mutex_);
  PeriodicTask sweeper_;
};

}  // namespace millrace::api
