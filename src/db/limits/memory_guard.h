#pragma once

#include <atomic>
#include <cstdint>

#include "base/memory_budget.h"
#include "base/metrics.h"
#include "db/db.h"

namespace millrace::db {

// The maximum that each part may take of --memory.limit. The shares add up to more than the limit,
// since they seldom peak together. MemoryGuard handles the case that they do.
struct MemoryShares {
  uint64_t limit;

  uint64_t one_head() const { return limit / 6; }
  uint64_t all_heads() const { return limit / 3; }
  uint64_t replay() const { return limit / 2; }  // For replayed heads, and their flush.
  // For the blocks that a flush writes side by side. One block may take more.
  uint64_t flush() const { return limit / 8; }
  uint64_t compaction() const { return limit / 4; }
  uint64_t reads() const { return limit / 4; }
  uint64_t decoding() const { return limit / 4; }
  uint64_t one_request() const { return limit / 32; }
  uint64_t one_read_request() const { return limit / 128; }
  uint64_t bodies_in_flight() const { return limit / 16; }
  uint64_t wal_queue() const { return limit / 32; }
  uint64_t block_cache() const { return limit / 8; }
  uint64_t cached_samples() const { return limit / 16; }  // Inside block_cache().
  uint64_t active_series() const { return limit / 8; }
  uint64_t allocator() const { return limit / 16; }
};

// Keeps the process under its memory limit. It compares two measures of use: the memory that heads,
// caches and running work have reserved, and the resident size, which includes what nobody counts.
// The headroom is what the larger one leaves. Memory for a flush is always set aside, because a
// flush is what frees memory. Thread-safe.
class MemoryGuard {
 public:
  explicit MemoryGuard(uint64_t limit_bytes, MetricRegistry* registry = nullptr);

  // The owner calls this periodically, and more often when the headroom is small.
  void Update(uint64_t resident_bytes, HeadMemory heads);

  const MemoryShares& shares() const { return shares_; }
  uint64_t headroom() const { return headroom_; }
  bool is_tight() const { return headroom_ < shares_.limit / 8; }
  // Whether memory is short, and flushing a head of this size would help.
  bool WantsFlush(uint64_t head_bytes) const;
  // Returns Unavailable while the little headroom that is left is kept for reads.
  absl::Status AdmitWrite() const;

  // The headroom that work which can wait, or do with less, may use. It ends well before writes are
  // rejected.
  uint64_t spare_bytes() const;
  // Reserves as much of `bytes` as is spare.
  MemoryReservation ReserveSpare(uint64_t bytes);

  // Each fails with OutOfRange past its share, and with Unavailable past the headroom.
  MemoryBudget& reads() { return reads_; }
  MemoryBudget& rules() { return rules_; }  // As large as reads(), which cannot take from it.
  MemoryBudget& decoding() { return decoding_; }
  MemoryBudget& compaction() { return compaction_; }

 private:
  uint64_t HeadroomForWrites() const;

  const MemoryShares shares_;
  std::atomic<uint64_t> headroom_ = 0;
  MemoryBudget all_work_;
  MemoryBudget reads_;
  MemoryBudget rules_;
  MemoryBudget decoding_;
  MemoryBudget compaction_;

  SampledMetric limit_metric_;
  SampledMetric headroom_metric_;
  SampledMetric reads_metric_;
  SampledMetric rules_metric_;
  SampledMetric decoding_metric_;
  SampledMetric compaction_metric_;
};

}  // namespace millrace::db
