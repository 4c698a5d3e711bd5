#pragma once

#include <array>
#include <atomic>
#include <deque>
#include <memory>
#include <span>

#include "base/mutex.h"
#include "head/timelines.h"

namespace millrace::head {

// The times of the timelines that have been read, each in one array, since a timeline's own runs
// lie far apart. An array only grows and is never freed, so readers take no lock and copy nothing.
// A cache that is full takes no more. Thread-safe.
class TimesCache {
 public:
  // The first `count` times from the tick `first` on, or null. Valid as long as the cache.
  const Timestamp* Find(TickId first, size_t count) const;
  // Returns what Find() then would, which is null if that takes bytes() past `max_bytes`.
  const Timestamp* Add(TickId first, std::span<const Timestamp> times, size_t max_bytes);

  size_t bytes() const { return bytes_; }

 private:
  static constexpr int kSlotBits = 14;

  struct Entry {
    Entry(TickId tick, size_t room) : first(tick), capacity(room), times(new Timestamp[room]) {}

    const TickId first;
    const uint32_t capacity;
    std::atomic<uint32_t> size = 0;  // Publishes the times.
    const std::unique_ptr<Timestamp[]> times;
  };
  // Open addressing. It is never more than half full.
  using Table = std::array<std::atomic<Entry*>, 1 << kSlotBits>;

  // The slot of `first`, or the empty one where it belongs.
  static std::atomic<Entry*>& SlotOf(Table& table, TickId first);

  std::atomic<Table*> table_ = nullptr;
  std::atomic<size_t> bytes_ = 0;

  Mutex mutex_;
  std::unique_ptr<Table> owned_table_ ABSL_GUARDED_BY(mutex_);
  std::deque<Entry> entries_ ABSL_GUARDED_BY(mutex_);  // Also those that were outgrown.
  size_t used_slots_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace millrace::head
