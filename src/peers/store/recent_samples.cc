#include "peers/store/recent_samples.h"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <mutex>

namespace millrace::peers {
namespace {

constexpr size_t kSlotsInABucket = 16;
constexpr size_t kFirstSlots = 1 << 19;
constexpr size_t kHugePageBytes = 2 << 20;
constexpr size_t kSlotsFetchedAhead = 24;
// A slot has a part of the fingerprint above the low bits of a time, which wrap after 34 years.
constexpr int kTimeBits = 40;
constexpr uint64_t kTimeMask = (uint64_t{1} << kTimeBits) - 1;

// Never 0, which is a free slot.
uint64_t TagOf(const Fingerprint& series) { return (series.high | (kTimeMask + 1)) & ~kTimeMask; }
uint64_t SlotOf(uint64_t tag, Timestamp time) { return tag | (time & kTimeMask); }
int64_t MsAfter(uint64_t slot, Timestamp time) {
  return static_cast<int64_t>((slot - time) << (64 - kTimeBits)) >> (64 - kTimeBits);
}

}  // namespace

void RecentSamples::Table::Free::operator()(Slot* memory) const { std::free(memory); }

// Each sample goes to a random place, so with small pages it would wait for the page table.
RecentSamples::Table::Table(size_t slot_count)
    : size(slot_count), unplaced(size / kSlotsInABucket) {
  const size_t bytes = size * sizeof(Slot);
  void* const memory = std::aligned_alloc(std::min(bytes, kHugePageBytes), bytes);
  MR_CHECK(memory != nullptr);
  if (bytes >= kHugePageBytes) madvise(memory, bytes, MADV_HUGEPAGE);
  slots.reset(static_cast<Slot*>(memory));
  std::uninitialized_value_construct_n(slots.get(), size);
  for (std::atomic<Timestamp>& time : unplaced) time.store(kMinTime, std::memory_order_relaxed);
}

RecentSamples::RecentSamples(size_t most_slots)
    : most_slots_(std::bit_floor(std::max(most_slots, kSlotsInABucket))),
      table_(std::min(most_slots_, kFirstSlots)) {}

inline bool RecentSamples::Advance(const Fingerprint& series, Timestamp time, Timestamp oldest) {
  const uint64_t tag = TagOf(series);
  const size_t home = series.low & (table_.size - 1);
  for (size_t step = 0; step < kSlotsInABucket; ++step) {
    Slot& place = table_.slots[home ^ step];
    const uint64_t slot = place.load(std::memory_order_relaxed);
    if (slot == 0) break;  // A slot is never freed, so the series would have taken this one.
    if ((slot ^ tag) > kTimeMask) continue;
    if (MsAfter(slot, time) >= 0) return false;
    place.store(SlotOf(tag, time), std::memory_order_relaxed);
    return true;
  }
  return Place(series, time, oldest);
}

bool RecentSamples::Place(const Fingerprint& series, Timestamp time, Timestamp oldest) {
  const size_t home = series.low & (table_.size - 1);
  std::atomic<Timestamp>& unplaced = table_.unplaced[home / kSlotsInABucket];
  Timestamp doubtful = unplaced;
  const uint64_t taken = SlotOf(TagOf(series), std::max(time, doubtful));
  for (size_t step = 0; step < kSlotsInABucket; ++step) {
    Slot& place = table_.slots[home ^ step];
    uint64_t slot = place;
    if ((slot == 0 || MsAfter(slot, oldest) < 0) && place.compare_exchange_strong(slot, taken))
      return time > doubtful;
  }
  must_grow_ = table_.size < most_slots_;
  while (doubtful < time && !unplaced.compare_exchange_weak(doubtful, time)) continue;
  return time > doubtful;
}

// A slot has too few bits to be moved. So the new table starts empty, and in doubt about the times
// that the old one has seen.
void RecentSamples::Grow(Timestamp oldest) {
  const std::unique_lock lock(mutex_);
  if (!must_grow_.exchange(false)) return;
  Table grown(2 * table_.size);
  const size_t buckets = table_.unplaced.size();
  for (size_t bucket = 0; bucket < buckets; ++bucket) {
    Timestamp newest = table_.unplaced[bucket];
    for (size_t i = 0; i < kSlotsInABucket; ++i) {
      const uint64_t slot = table_.slots[bucket * kSlotsInABucket + i];
      if (slot != 0) newest = std::max(newest, oldest + MsAfter(slot, oldest));
    }
    grown.unplaced[bucket] = grown.unplaced[bucket + buckets] = newest;
  }
  table_ = std::move(grown);
}

std::vector<uint32_t> RecentSamples::FindRevisits(const storage::WriteBatch& batch,
                                                  Timestamp oldest) {
  if (must_grow_) Grow(oldest);
  const std::shared_lock lock(mutex_);
  const Fingerprint* const keys = batch.keys.data();
  const uint32_t* const series = batch.rows.series.data();
  const Timestamp* const times = batch.rows.times.data();
  const size_t count = batch.rows.size();
  std::vector<uint32_t> revisits;
  for (size_t row = 0; row < count; ++row) {
    if (times[row] < oldest) continue;
    if (const size_t ahead = row + kSlotsFetchedAhead; ahead < count)
      __builtin_prefetch(&table_.slots[keys[series[ahead]].low & (table_.size - 1)], 1);
    if (!Advance(keys[series[row]], times[row], oldest))
      revisits.push_back(static_cast<uint32_t>(row));
  }
  return revisits;
}

}  // namespace millrace::peers
