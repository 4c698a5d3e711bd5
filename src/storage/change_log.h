#pragma once

// Records which sample times have changed since any earlier moment, in bounded memory.
//
// Each change gets the next sequence number, and the log keeps the last number of every time:
//
//   change 1   [0, 99]      the log:  [0, 99] 1
//   change 2   [40, 49]               [0, 39] 1   [40, 49] 2   [50, 99] 1
//
// A full log joins neighbours under the later number, first those that are old and close together.
// So it may report too much, but never too little.

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "base/mutex.h"
#include "model/time.h"

namespace millrace::storage {

// Thread-safe. It takes no other lock.
//
// A writer must record a change under the lock that hides the change from readers. A reader must
// take sequence() before it takes its snapshot. Then ChangedAfter() that sequence covers all that
// the snapshot lacks and another has.
class ChangeLog {
 public:
  void Record(std::span<const TimeRange> ranges);

  // Of the last change; 0 before the first.
  uint64_t sequence() const;
  // Covers the times of all later changes. In time order.
  std::vector<TimeRange> ChangedAfter(uint64_t after) const;

 private:
  struct Span {
    TimeRange times;
    uint64_t sequence;
  };

  void Overwrite(TimeRange times) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void JoinNeighbours() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  mutable Mutex mutex_;
  uint64_t sequence_ ABSL_GUARDED_BY(mutex_) = 0;
  std::vector<Span> spans_ ABSL_GUARDED_BY(mutex_);  // In time order, and disjoint.
};

// Covers the times of one write with a few ranges, so that a late sample beside current ones does
// not mark all the time between them.
class WrittenTimes {
 public:
  void Add(Timestamp time) {
    if (!ranges_[last_].Contains(time)) AddOutsideLast(time);
  }
  std::span<const TimeRange> ranges() const { return {ranges_.data(), count_}; }

 private:
  static constexpr size_t kMaxRanges = 8;

  void AddOutsideLast(Timestamp time);

  std::array<TimeRange, kMaxRanges + 1> ranges_ = {TimeRange::Empty()};
  size_t count_ = 0;
  size_t last_ = 0;                  // The range that took the previous time.
  uint64_t max_gap_ms_ = kMinuteMs;  // A time this close to a range extends it.
};

}  // namespace millrace::storage
