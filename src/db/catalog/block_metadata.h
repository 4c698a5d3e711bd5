#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include <absl/container/flat_hash_set.h>

#include "base/mutex.h"
#include "db/catalog/version.h"

namespace millrace::db {

// The metric metadata of all blocks, united and kept from one call to the next. Thread-safe.
//
// A call reads only the blocks that are new to it. Each entry remembers the last block in which it
// was seen, and a compaction's result takes over the entries of its inputs. All blocks are read
// again only when an entry loses its block otherwise, as through retention, or a delete removes
// metadata.
class BlockMetadata {
 public:
  // It borrows its memory from `cache`, which must outlive it, and keeps nothing that is larger
  // than half of that.
  explicit BlockMetadata(block::BlockCache& cache) : cache_(cache) {}

  // Sorted and distinct. A call that runs out of time leaves what it has read to the next.
  absl::StatusOr<std::vector<MetricMetadata>> Read(const std::shared_ptr<const Version>& version,
                                                   const storage::ReadContext& context) const;

  size_t used_bytes() const { return state()->bytes; }

 private:
  struct State {
    absl::flat_hash_set<uint64_t> blocks;        // By number. All their entries are here.
    std::map<MetricMetadata, uint64_t> seen_in;  // Each entry, with the number of its block.
    std::weak_ptr<const Version> exactly_of;     // Empty while it is incomplete.
    TombstoneId last_delete = 0;  // The last one that removes metadata, and still applies.
    size_t bytes = 0;
  };

  std::shared_ptr<const State> state() const;
  static absl::Status Update(const Version& version, const storage::ReadContext& context,
                             MemoryReservation& reservation, State& next);

  block::BlockCache& cache_;
  mutable Mutex mutex_;  // Never held during I/O.
  mutable std::shared_ptr<const State> state_ ABSL_GUARDED_BY(mutex_) = std::make_shared<State>();
};

}  // namespace millrace::db
