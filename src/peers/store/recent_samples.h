#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <shared_mutex>
#include <vector>

#include "storage/write.h"

namespace millrace::peers {

// The newest time of each series that was written lately, to tell a correction from a first write.
// It grows with the series. Where it is in doubt, as when it may grow no further, it says that a
// sample is not the first. Thread-safe, but of two writes that run at once, neither may see the
// other.
class RecentSamples {
 public:
  explicit RecentSamples(size_t most_slots);

  // Notes the batch's samples from `oldest` on, and returns the rising numbers of the rows whose
  // series may have had a sample at that time or later. Older samples may be forgotten.
  std::vector<uint32_t> FindRevisits(const storage::WriteBatch& batch, Timestamp oldest);

 private:
  using Slot = std::atomic<uint64_t>;
  // A series lies in the slot that its fingerprint names, or else in another of that bucket.
  struct Table {
    explicit Table(size_t slot_count);

    struct Free {
      void operator()(Slot* memory) const;
    };
    size_t size;
    std::unique_ptr<Slot[], Free> slots;
    // For each bucket: no series without a slot has had a later sample.
    std::vector<std::atomic<Timestamp>> unplaced;
  };

  bool Advance(const Fingerprint& series, Timestamp time, Timestamp oldest);
  bool Place(const Fingerprint& series, Timestamp time, Timestamp oldest);
  void Grow(Timestamp oldest);

  const size_t most_slots_;
  std::shared_mutex mutex_;  // Held alone to replace the table.
  Table table_;
  std::atomic<bool> must_grow_ = false;
};

}  // namespace millrace::peers
