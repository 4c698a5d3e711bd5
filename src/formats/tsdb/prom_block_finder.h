#pragma once

#include <span>
#include <string>
#include <vector>

#include "formats/tsdb/prom_meta.h"
#include "formats/tsdb/prom_wal_replay.h"
#include "io/file_system.h"

namespace millrace::formats {

struct FoundPromBlock {
  std::string dir;
  PromBlockMeta meta;
  uint64_t bytes = 0;  // Of its index and chunks.
};

// Each message names a directory and the reason.
struct FoundPromBlocks {
  std::vector<FoundPromBlock> blocks;  // By time; each ULID once.
  std::vector<PromHead> heads;         // Of the data directories among them.
  std::vector<std::string> skipped;    // Not meant to be read.
  std::vector<std::string> refused;    // Holds data that cannot be imported.

  bool empty() const {
    return blocks.empty() && heads.empty() && skipped.empty() && refused.empty();
  }
};

// Each of `dirs` is a block or a data directory, or has some below it. A "snapshots" directory next
// to blocks is skipped, since it holds older copies of them.
FoundPromBlocks FindPromBlocks(io::FileSystem& fs, std::span<const std::string> dirs);

}  // namespace millrace::formats
