#pragma once

#include <array>
#include <atomic>
#include <optional>

#include <absl/container/flat_hash_map.h>

#include "base/mutex.h"
#include "head/token_reader.h"
#include "model/series_id.h"

namespace millrace::head {

// Places in the streams of series from which decoding can go on, so that a read of the last minutes
// costs no more in a full head than in a young one. A stream only grows, so a point is never wrong.
// A cache that is full takes no more series, but still moves the points that it has. Thread-safe.
class ResumeCache {
 public:
  // Reads that reach back about equally far share a point. If all did, a rule over five minutes
  // would keep moving it past the start of one over fifteen.
  struct Slot {
    uint64_t key;
    Timestamp
        before;  // Its point should be a little before this, where all those reads can use it.
  };

  // The slot for reading a series from `from` on. None if there is too little to skip, or the
  // series arrived out of order.
  static std::optional<Slot> SlotOf(SeriesId id, const SeriesState& series, Timestamp from);

  std::optional<ResumePoint> Find(const Slot& slot) const;
  // Keeps the later of `point` and the one that is there. Returns false if the slot is new, and
  // would take bytes() past `max_bytes`.
  bool Store(const Slot& slot, const ResumePoint& point, size_t max_bytes);

  size_t bytes() const { return bytes_; }

 private:
  struct alignas(64) Shard {
    mutable Mutex mutex;
    absl::flat_hash_map<uint64_t, ResumePoint> points ABSL_GUARDED_BY(mutex);
  };

  std::array<Shard, 16> shards_;
  std::atomic<size_t> bytes_ = 0;
};

}  // namespace millrace::head
