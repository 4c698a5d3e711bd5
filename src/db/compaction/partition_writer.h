#pragma once

#include <functional>
#include <string>
#include <vector>

#include <absl/functional/function_ref.h>

#include "db/catalog/version.h"

namespace millrace::db {

// Each open block has buffers, an index and a file descriptor. More partitions take more passes.
inline constexpr size_t kMaxOpenBlocks = 64;

struct PartitionedWrite {
  io::FileSystem& fs;
  std::string_view dir;  // The data directory.
  int64_t partition_ms;
  std::function<std::string(Timestamp start)> name_block;
  // Called between series, so that other work can run. An error ends the write.
  absl::FunctionRef<absl::Status()> pause;
  storage::ReadContext context;  // Its memory budget also covers the open blocks.
  size_t max_open_blocks = kMaxOpenBlocks;
};

// Each of these writes durable blocks, one for each partition that its input touches, and returns
// their entries. The version's tombstones are applied. The newest block gets the metadata. After an
// error, no file is left.

absl::StatusOr<std::vector<BlockEntry>> WriteHead(const PartitionedWrite& write,
                                                  const Version& version, size_t head,
                                                  int64_t now_ms);

// `blocks` are ascending indexes into the manifest. Samples that `expired` covers are left out too.
absl::StatusOr<std::vector<BlockEntry>> WriteMergedBlocks(const PartitionedWrite& write,
                                                          const Version& version,
                                                          std::span<const size_t> blocks,
                                                          const DeletePredicates& expired);

}  // namespace millrace::db
