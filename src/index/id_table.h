#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "base/reserved_array.h"

namespace millrace::index {

// A hash table of the ids 0, 1, 2..., whose keys the caller stores. A slot has 32 bits: the id, and
// part of the hash in the bits that ids do not need. Those bits avoid most key comparisons.
class IdTable {
 public:
  static constexpr uint32_t kAbsent = UINT32_MAX;

  // The id with this hash for which `has_key(id)` holds, or kAbsent.
  template <typename HasKey>
  uint32_t Find(uint64_t hash, HasKey has_key) const {
    if (size_ == 0) return kAbsent;
    for (uint32_t at = hash & mask_; slots_[at] != 0; at = (at + 1) & mask_) {
      const uint32_t id = (slots_[at] ^ Tag(hash)) - 1;
      if (id < mask_ && has_key(id)) return id;
    }
    return kAbsent;
  }

  // Adds the next id. `hash_of(id)` gives the hash of any earlier one, for when the table grows.
  template <typename HashOf>
  void Add(uint64_t hash, HashOf hash_of) {
    if (size_ >= slots_.size() / 4 * 3) [[unlikely]]
      Rebuild(size_, hash_of);
    Place(hash, size_++);
  }

  // Makes it a table of the ids below `count`, which is at least size(), with room for one more. It
  // works in place from the keys, so the old table and the new one never coexist.
  template <typename HashOf>
  [[gnu::noinline]] void Rebuild(uint32_t count, HashOf hash_of) {
    constexpr size_t kFirstSlots = 64;
    constexpr uint32_t kAhead = 16;
    std::fill_n(slots_.data(), slots_.size(), 0);
    size_ = count;
    while (size_ >= slots_.size() / 4 * 3) slots_.GrowTo(std::max(kFirstSlots, 2 * slots_.size()));
    mask_ = slots_.size() - 1;
    std::array<uint64_t, kAhead> hashes = {};
    for (uint32_t id = 0; id < size_ + kAhead; ++id) {
      uint64_t& hash = hashes[id % kAhead];
      if (id >= kAhead) Place(hash, id - kAhead);
      if (id < size_) Prefetch(hash = hash_of(id));
    }
  }

  void Prefetch(uint64_t hash) const { __builtin_prefetch(&slots_[hash & mask_]); }
  uint32_t size() const { return size_; }
  size_t bytes() const { return slots_.bytes(); }

  void Clear() {
    slots_.Reset();
    size_ = mask_ = 0;
  }

 private:
  uint32_t Tag(uint64_t hash) const { return static_cast<uint32_t>(hash >> 32) & ~mask_; }

  void Place(uint64_t hash, uint32_t id) {
    uint32_t at = hash & mask_;
    while (slots_[at] != 0) at = (at + 1) & mask_;
    slots_[at] = Tag(hash) | (id + 1);
  }

  ReservedArray<uint32_t> slots_;
  uint32_t mask_ = 0;
  uint32_t size_ = 0;
};

}  // namespace millrace::index
