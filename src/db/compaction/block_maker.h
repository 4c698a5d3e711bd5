#pragma once

#include <atomic>
#include <vector>

#include "db/catalog/catalog.h"
#include "db/compaction/partition_writer.h"
#include "db/options.h"
#include "db/retention/retention.h"

namespace millrace::db {

// Writes new blocks for flushes and rewrites alike: it names them, counts their bytes, and breaks
// off at a shutdown. Committing them is the caller's job. Thread-safe.
class BlockMaker {
 public:
  // All must outlive it.
  BlockMaker(const DbEnvironment& environment, const DbOptions& options, Catalog& catalog)
      : environment_(environment), options_(options), catalog_(catalog) {}

  // Calls `write` with the terms in force. See PartitionedWrite for the other arguments.
  absl::StatusOr<std::vector<BlockEntry>> WriteBlocks(
      size_t max_open_blocks, MemoryBudget* memory, absl::FunctionRef<absl::Status()> pause,
      absl::FunctionRef<absl::StatusOr<std::vector<BlockEntry>>(const PartitionedWrite&)> write);

  int64_t partition_ms() const {
    return PartitionWidth(options_, catalog_.current()->manifest.retention);
  }
  uint64_t bytes_written() const { return bytes_written_; }

  void Stop() { stopped_ = true; }
  const std::atomic<bool>& stopped() const { return stopped_; }
  // Cancelled after Stop().
  absl::Status CheckStopped() const;

 private:
  const DbEnvironment environment_;
  const DbOptions& options_;
  Catalog& catalog_;

  std::atomic<bool> stopped_ = false;
  std::atomic<uint64_t> bytes_written_ = 0;
};

}  // namespace millrace::db
