#include "db/compaction/block_maker.h"

#include <malloc.h>

namespace millrace::db {

absl::StatusOr<std::vector<BlockEntry>> BlockMaker::WriteBlocks(
    size_t max_open_blocks, MemoryBudget* memory, absl::FunctionRef<absl::Status()> pause,
    absl::FunctionRef<absl::StatusOr<std::vector<BlockEntry>>(const PartitionedWrite&)> write) {
  const auto name_block = [this](Timestamp start) {
    return catalog_.NameBlock(start, environment_.clock.NowMs());
  };
  MR_ASSIGN(std::vector<BlockEntry> written,
            write({environment_.fs,
                   options_.dir,
                   partition_ms(),
                   name_block,
                   pause,
                   {.cancelled = &stopped_, .memory = memory, .cache_samples = false},
                   max_open_blocks}));
  for (const BlockEntry& block : written) bytes_written_ += block.summary.bytes;
  malloc_trim(0);  // Or the allocator keeps the peak of the largest rewrite for good.
  return written;
}

absl::Status BlockMaker::CheckStopped() const {
  return stopped_ ? absl::CancelledError("the server is shutting down") : absl::OkStatus();
}

}  // namespace millrace::db
