#pragma once

#include <atomic>
#include <bit>
#include <cstdint>
#include <vector>

#include "base/fingerprint.h"
#include "model/time.h"

namespace millrace::peers {

// The newest time of each series that was written lately, to tell a correction from a first write.
// Its size is fixed: a series that finds no room is not remembered. Thread-safe, but of two writes
// that run at once, neither may see the other.
class RecentSamples {
 public:
  explicit RecentSamples(size_t slots) : slots_(std::bit_ceil(std::max(slots, kWays))) {}

  void Prefetch(const Fingerprint& series) const { __builtin_prefetch(&slots_[FirstSlot(series)]); }

  // Notes a sample, and returns false if the series has had one at that time or later. Samples
  // before `oldest` may be forgotten.
  bool Advance(const Fingerprint& series, Timestamp time, Timestamp oldest) {
    const uint64_t tag = series.high & ~kTimeMask;
    std::atomic<uint64_t>* room = nullptr;
    for (size_t i = FirstSlot(series), end = i + kWays; i < end; ++i) {
      const uint64_t slot = slots_[i].load(std::memory_order_relaxed);
      if (slot != 0 && (slot & ~kTimeMask) == tag) {
        if (!IsBefore(slot, time)) return false;
        room = &slots_[i];
        break;
      }
      if (room == nullptr && (slot == 0 || IsBefore(slot, oldest))) room = &slots_[i];
    }
    if (room != nullptr) room->store(tag | (time & kTimeMask), std::memory_order_relaxed);
    return true;
  }

 private:
  static constexpr size_t kWays = 4;
  // A slot has a part of the fingerprint above the low bits of a time, which wrap after 34 years.
  static constexpr int kTimeBits = 40;
  static constexpr uint64_t kTimeMask = (uint64_t{1} << kTimeBits) - 1;

  static bool IsBefore(uint64_t slot, Timestamp time) {
    return static_cast<int64_t>((slot - static_cast<uint64_t>(time)) << (64 - kTimeBits)) < 0;
  }
  size_t FirstSlot(const Fingerprint& series) const { return series.low & (slots_.size() - kWays); }

  std::vector<std::atomic<uint64_t>> slots_;
};

}  // namespace millrace::peers
