#pragma once

#include <atomic>
#include <cstdint>
#include <span>
#include <vector>

#include "base/executor.h"
#include "block/page.h"
#include "storage/read.h"

namespace millrace::block {

// A copy of a block's file that lies far away, behind a cache. A read from it costs a round trip,
// so a block asks for what it will need ahead of time (prefetch.h). Thread-safe.
//
// No call returns NotFound: a copy that cannot be reached or found is Unavailable.
class RemoteFile {
 public:
  virtual ~RemoteFile() = default;

  virtual uint64_t size() const = 0;
  // Whether the block has a local file too, which is then read instead. It may go at any moment.
  virtual bool is_local() const = 0;
  // Takes the error of a read from the local file. Returns true if this copy may stand in.
  virtual bool StandsIn(const absl::Status& local_error) = 0;

  // Whether Read() needs no round trip for now.
  virtual bool Has(PageRef range) = 0;
  // Brings all `ranges` into the cache at once. They may be in any order, and overlap.
  virtual absl::Status Fetch(std::vector<PageRef> ranges, const storage::ReadContext& context) = 0;
  virtual absl::Status Read(uint64_t offset, std::span<char> out,
                            const storage::ReadContext& context) = 0;
  // Removes a range that fails its checksum from the cache.
  virtual void Forget(PageRef range) = 0;
  // For damage that a fresh read shows again.
  virtual void ReportDamage(const absl::Status& damage) = 0;

  // Threads that may wait for round trips.
  virtual Executor& workers() const = 0;
  // How much one read may fetch ahead, in all its blocks.
  virtual uint64_t prefetch_bytes() const = 0;
};

// As ParallelFor(), but it starts no more work after an error, and returns that.
inline absl::Status TryEachAtOnce(Executor& workers, size_t count,
                                  absl::FunctionRef<absl::Status(size_t)> work) {
  std::atomic<bool> has_failed = false;
  absl::Status error;
  ParallelFor(workers, count, [&](size_t i) {
    if (has_failed) return;
    absl::Status status = work(i);
    if (!status.ok() && !has_failed.exchange(true)) error = std::move(status);
  });
  return error;
}

}  // namespace millrace::block
