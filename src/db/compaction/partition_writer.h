#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <vector>

#include <absl/functional/function_ref.h>

#include "db/catalog/block_origin.h"
#include "db/catalog/version.h"
#include "db/compaction/span_layout.h"

namespace millrace::db {

// Each open block has buffers, an index and a file descriptor. More spans take more passes.
inline constexpr size_t kMaxOpenBlocks = 64;

// What tells the serial part of a write's CPU time from the rest, with any number of threads.
struct WriteCpuTimes {
  std::chrono::nanoseconds shared{};    // The calling thread's, in work that threads share.
  std::chrono::nanoseconds in_turns{};  // That of all threads, in their turns within that work.
};

struct PartitionedWrite {
  io::FileSystem& fs;
  std::string_view dir;  // The data directory.
  SpanLayout layout;
  std::function<std::string(Timestamp start)> name_block;
  // Called often, so that other work can run, by any of the threads but one at a time. An error
  // ends the write.
  absl::FunctionRef<absl::Status()> pause;
  storage::ReadContext context;  // Its memory budget also covers the open blocks.
  // For a write that has no memory budget, and makes more passes instead: what the open blocks may
  // take together, and what one would take if it held the whole input. One block is always opened.
  uint64_t max_open_bytes = UINT64_MAX;
  uint64_t whole_block_bytes = 1;
  std::vector<std::string> obsolete_blocks;  // For the origin.
  size_t threads = 1;  // The calling one included. Any number gives the same blocks.
  WriteCpuTimes* cpu_times = nullptr;  // Is added to, unless null.
};

// Each of these writes durable blocks, one for each span that its input touches, and returns
// their entries. A version's tombstones are applied. The newest block gets the metadata. After an
// error, no file is left.

// `newest` is the last time in `series`, or later. A block is made at the origin's
// `metadata_time` if there is metadata and nothing else. The batch is filled in, and if it has
// several blocks, each one's rank gets one more number. `samples` is roughly their number, and
// sizes the work of a thread.
absl::StatusOr<std::vector<BlockEntry>> WritePartitions(const PartitionedWrite& write,
                                                        const storage::SeriesSet& series,
                                                        Timestamp newest,
                                                        std::span<const MetricMetadata> metadata,
                                                        BlockOrigin origin, uint64_t samples = 0);

absl::StatusOr<std::vector<BlockEntry>> WriteHead(const PartitionedWrite& write,
                                                  const Version& version, size_t head,
                                                  int64_t now_ms);

// `blocks` are ascending indexes into the manifest. Samples that `expired` covers are left out too.
absl::StatusOr<std::vector<BlockEntry>> WriteMergedBlocks(const PartitionedWrite& write,
                                                          const Version& version,
                                                          std::span<const size_t> blocks,
                                                          const DeletePredicates& expired);

}  // namespace millrace::db
