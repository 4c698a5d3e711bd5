#pragma once

#include <chrono>
#include <span>
#include <string_view>
#include <vector>

#include "db/options.h"
#include "db/write/wal_record.h"
#include "head/head.h"

namespace millrace::db {

class ChangeObserver;

// Applies logged records to a head, with the decoder that a replay uses. For one thread at a time.
//
// A small group is applied by the calling thread. Groups grow by themselves when writes come faster
// than that, and a large one is decoded and applied by several threads: see head/lanes.h.
class Applier {
 public:
  struct Write {
    std::string_view record;
    ChangeObserver* observer;      // May be null.
    storage::WriteResult* result;  // Gets the number of late samples.
  };

  // Both must outlive it.
  Applier(Executor& workers, const DbOptions& options) : workers_(workers), options_(options) {}

  // Returns the CPU time that this thread has spent beside others, on work that they share.
  std::chrono::nanoseconds Apply(std::span<const Write> writes, head::Head& head,
                                 Timestamp late_before);

 private:
  void ApplyAlone(const Write& write, head::Head& head, Timestamp late_before);
  void ApplyTogether(std::span<const Write> writes, head::Head& head, Timestamp late_before);
  void RunShared(size_t count, absl::FunctionRef<void(size_t)> work);

  Executor& workers_;
  const DbOptions& options_;
  std::vector<WalRecord> decoded_ = std::vector<WalRecord>(1);
  std::chrono::nanoseconds shared_time_{};
};

}  // namespace millrace::db
