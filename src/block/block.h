#pragma once

// Immutable, columnar, checksummed files, each with its own index. The format is in
// docs/formats/block.md.

#include <cstdint>
#include <memory>
#include <string>

#include <absl/functional/function_ref.h>

#include "io/file_system.h"
#include "storage/index_scan.h"
#include "storage/read.h"

namespace millrace::block {

// Decoded pages of any number of blocks; the least recently used go first. Thread-safe.
class BlockCache;
std::shared_ptr<BlockCache> NewBlockCache(size_t capacity_bytes);

class QueryableBlock : public storage::Queryable {
 public:
  // A series' bytes are its part of the compressed data, and an equal share of the rest of the
  // file.
  virtual absl::Status ScanIndex(const storage::IndexScan& scan,
                                 storage::IndexVisitor& visitor) const = 0;
};

// Touches the file only when it is first read, and holds next to no memory outside `cache`.
// Lists that it returns keep it alive. A read that meets damage fails with DataLoss and the path;
// reads that need other parts of the file go on. `fs` must outlive it.
std::shared_ptr<const QueryableBlock> OpenBlock(io::FileSystem& fs, std::string path,
                                                std::shared_ptr<BlockCache> cache);

// Checks every byte of the file against its checksums. `progress` gets the bytes of each step.
absl::Status VerifyBlock(io::FileSystem& fs, const std::string& path,
                         absl::FunctionRef<void(uint64_t bytes)> progress);

}  // namespace millrace::block
