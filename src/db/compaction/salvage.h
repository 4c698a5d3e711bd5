#pragma once

#include <cstdint>
#include <set>
#include <vector>

#include "db/compaction/partition_writer.h"

namespace millrace::db {

struct SalvagedBlock {
  std::vector<BlockEntry> blocks;  // To take its place in the manifest.
  uint64_t saved_series = 0;
  std::set<Labels> lost;  // The lost series whose labels can be read.
  bool knows_all_lost = true;
};

// Writes new blocks with those series of a damaged one that can be read whole, and with its
// metadata if that can. `damaged` is the file of `entry`. Deletes apply to the new blocks as they
// did to it.
absl::StatusOr<SalvagedBlock> WriteSoundSeries(const PartitionedWrite& write,
                                               const Manifest& manifest, const BlockEntry& entry,
                                               const block::QueryableBlock& damaged);

}  // namespace millrace::db
