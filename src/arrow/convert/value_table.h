#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "base/bytes.h"

namespace millrace::arrow {

// Finds items by hash. Its owner keeps the items, numbered from 1, and compares them in full.
class HashIndex {
 public:
  // Returns the item with this hash for which same(item) is true. If there is none, inserts and
  // returns `added`.
  template <typename Same>
  [[gnu::always_inline]] uint32_t FindOrAdd(uint32_t hash, uint32_t added, Same same) {
    if (added > max_items_) [[unlikely]]
      Reserve(added);
    const size_t mask = slots_.size() - 1;
    for (size_t at = hash & mask;; at = (at + 1) & mask) {
      Slot& slot = slots_[at];
      if (slot.item == 0) {
        slot = {hash, added};
        return added;
      }
      if (slot.hash == hash && same(slot.item)) return slot.item;
    }
  }

  void Reserve(size_t items);
  void Clear() { slots_.assign(slots_.size(), {}); }
  size_t bytes() const { return slots_.size() * sizeof(Slot); }

 private:
  struct Slot {
    uint32_t hash = 0;
    uint32_t item = 0;
  };

  Buffer<Slot> slots_;
  size_t max_items_ = 0;
};

// Labels are short, and a call of memcmp would cost more than the comparison.
[[gnu::always_inline]] inline bool SameText(std::string_view a, std::string_view b) {
  const size_t size = a.size();
  if (size != b.size()) return false;
  const auto same_at = [&](auto word, size_t at) {
    return Load<decltype(word)>(a.data() + at) == Load<decltype(word)>(b.data() + at);
  };
  if (size < 4)
    return size == 0 || (a[0] == b[0] && a[size / 2] == b[size / 2] && a.back() == b.back());
  if (size < 8) return same_at(uint32_t{}, 0) && same_at(uint32_t{}, size - 4);
  for (size_t at = 0; at + 8 < size; at += 8) {
    if (!same_at(uint64_t{}, at)) return false;
  }
  return same_at(uint64_t{}, size - 8);
}

// A mask for each hash. Tests use kNone to make all hashes collide, which must change no result.
enum class HashBits : uint32_t { kNone = 0, kAll = UINT32_MAX };

// A hash for short texts that is cheap enough to inline. Its key differs between runs.
class KeyedHash {
 public:
  explicit KeyedHash(HashBits bits);

  // `text` is not empty.
  [[gnu::always_inline]] uint32_t operator()(std::string_view text) const {
    const char* const at = text.data();
    const size_t size = text.size();
    uint64_t state = key_[1];
    uint64_t first = 0;
    uint64_t last = 0;
    if (size >= 8) {
      size_t done = 0;
      for (; done + 16 < size; done += 16) {
        state = Fold(Load<uint64_t>(at + done) ^ key_[0], Load<uint64_t>(at + done + 8) ^ state);
      }
      first = Load<uint64_t>(at + std::min(done, size - 8));
      last = Load<uint64_t>(at + size - 8);
    } else if (size >= 4) {
      first = Load<uint32_t>(at);
      last = Load<uint32_t>(at + size - 4);
    } else {
      first = Load<uint8_t>(at) << 8 | Load<uint8_t>(at + size / 2);
      last = Load<uint8_t>(at + size - 1);
    }
    return Fold(Fold(first ^ key_[0], last ^ state) + size, key_[0] | 1) & mask_;
  }

  // Hashes four adjacent rows of an even `count` of words, whose multiplications then overlap.
  [[gnu::always_inline]] void OfFourRows(const uint64_t* words, size_t count, uint32_t* out) const {
    uint64_t states[] = {key_[1], key_[1], key_[1], key_[1]};
    for (size_t i = 0; i < count; i += 2) {
#pragma GCC unroll 4
      for (size_t k = 0; k < 4; ++k)
        states[k] = Fold(words[k * count + i] ^ key_[0], words[k * count + i + 1] ^ states[k]);
    }
#pragma GCC unroll 4
    for (size_t k = 0; k < 4; ++k) out[k] = Fold(states[k], key_[0] | 1) & mask_;
  }

  // Different numbers give different results, whatever the HashBits.
  uint32_t Permute(uint32_t number) const {
    number = (number ^ static_cast<uint32_t>(key_[0])) * 0x9e3779b1;
    number = (number ^ number >> 15) * (static_cast<uint32_t>(key_[1]) | 1);
    return number ^ number >> 16;
  }

 private:
  static uint64_t Fold(uint64_t a, uint64_t b) {
    const __uint128_t product = __uint128_t{a} * b;
    return static_cast<uint64_t>(product) ^ static_cast<uint64_t>(product >> 64);
  }

  uint64_t key_[2];
  uint32_t mask_;
};

// Stands for one value of a label.
using ValueCode = uint32_t;
inline constexpr ValueCode kAbsentValue = 0;  // The empty text.

// Owns the distinct values of one label, and numbers them in the order in which they came.
class ValueTable {
 public:
  explicit ValueTable(HashBits hash_bits = HashBits::kAll) : hash_(hash_bits) { Clear(); }

  [[gnu::always_inline]] ValueCode Intern(std::string_view value) {
    if (value.empty()) return kAbsentValue;
    const ValueCode added = size() + 1;
    const ValueCode code = index_.FindOrAdd(
        hash_(value), added, [&](ValueCode known) __attribute__((always_inline)) {
          return SameText((*this)[known], value);
        });
    if (code == added) Add(value);
    return code;
  }
  void Reserve(size_t values);
  // Valid until the next Intern().
  std::string_view operator[](ValueCode code) const {
    return {text_.data() + starts_[code], static_cast<size_t>(starts_[code + 1] - starts_[code])};
  }
  // The highest code.
  size_t size() const { return starts_.size() - 2; }
  size_t bytes() const { return text_.size() + starts_.size() * sizeof(int64_t) + index_.bytes(); }

  // The values from code 1 on, as the buffers of a LargeUtf8 array.
  std::span<const int64_t> offsets() const { return {starts_.data() + 1, size() + 1}; }
  std::string_view text() const { return text_.view(); }

  // For each code, the place of its value in bytewise order.
  std::vector<uint32_t> Ranks() const;
  void Clear();

 private:
  void Add(std::string_view value);

  KeyedHash hash_;
  ByteBuffer text_;
  Buffer<int64_t> starts_;
  HashIndex index_;
};

}  // namespace millrace::arrow
