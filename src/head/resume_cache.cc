#include "head/resume_cache.h"

#include <bit>

namespace millrace::head {

std::optional<ResumeCache::Slot> ResumeCache::SlotOf(SeriesId id, const SeriesState& series,
                                                     Timestamp from) {
  constexpr uint8_t kFewestSlices = 3;  // Fewer are decoded as quickly as a point is found.
  constexpr uint32_t kShortestReach = 255;
  if (series.slices < kFewestSlices || series.unordered != 0) return std::nullopt;
  // In the units of CoarseTime(), and rounded up to a power of two.
  const uint32_t reach = series.max_time - std::min(series.max_time, CoarseTime(from));
  const int level = std::bit_width(std::max(reach, kShortestReach));
  const int64_t before = int64_t{series.max_time} - (int64_t{1} << level);
  if (before <= ~series.inverted_min_time) return std::nullopt;
  return Slot{uint64_t{static_cast<uint32_t>(level)} << 32 | id, before << 10};
}

std::optional<ResumePoint> ResumeCache::Find(const Slot& slot) const {
  const Shard& shard = shards_[slot.key % shards_.size()];
  const MutexLock lock(shard.mutex);
  const auto found = shard.points.find(slot.key);
  if (found == shard.points.end()) return std::nullopt;
  return found->second;
}

bool ResumeCache::Store(const Slot& slot, const ResumePoint& point, size_t max_bytes) {
  constexpr size_t kSlotBytes = sizeof(slot.key) + sizeof(point) + 1;
  Shard& shard = shards_[slot.key % shards_.size()];
  const MutexLock lock(shard.mutex);
  if (const auto found = shard.points.find(slot.key); found != shard.points.end()) {
    if (found->second.time < point.time) found->second = point;
    return true;
  }
  // A table doubles when seven eighths of it are used.
  const size_t capacity = shard.points.capacity();
  const bool may_grow = shard.points.size() >= capacity - capacity / 8;
  if (may_grow && bytes_ + (capacity + 1) * kSlotBytes > max_bytes) return false;
  shard.points.emplace(slot.key, point);
  bytes_ += (shard.points.capacity() - capacity) * kSlotBytes;
  return true;
}

}  // namespace millrace::head
