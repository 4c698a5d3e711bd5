#pragma once

#include <bit>
#include <cstdint>

#include "base/bytes.h"

namespace millrace::inline base {

// Varints of up to eight bytes, with no branch on their length.

inline constexpr uint64_t kVarintContinues = 0x8080808080808080;

// Decodes the varint at the low end of `word`. Returns its size, or 0 if it is longer.
[[gnu::always_inline]] inline size_t DecodeLowVarint(uint64_t word, uint64_t& value) {
  const uint64_t stops = ~word & kVarintContinues;
  if (stops == 0) [[unlikely]]
    return 0;
  word &= (stops ^ (stops - 1)) & ~kVarintContinues;
  word = (word & 0x007f007f007f007f) | (word & 0x7f007f007f007f00) >> 1;
  word = (word & 0x00003fff00003fff) | (word & 0x3fff00003fff0000) >> 2;
  value = (word & 0x000000000fffffff) | (word & 0x0fffffff00000000) >> 4;
  return std::countr_zero(stops) / 8 + 1;
}

// Eight bytes must be readable. Advances `at`, or returns false for a longer varint.
[[gnu::always_inline]] inline bool LoadWordVarint(const char*& at, uint64_t& value) {
  const size_t size = DecodeLowVarint(Load<uint64_t>(at), value);
  at += size;
  return size > 0;
}

// The same, but faster for one or two bytes. Also returns false for a varint that is longer than
// its value needs.
[[gnu::always_inline]] inline bool LoadShortestVarint(const char*& at, uint64_t& value) {
  const uint64_t first = static_cast<uint8_t>(at[0]);
  const uint64_t continues = first >> 7;
  const uint64_t second_less_one = (uint64_t{static_cast<uint8_t>(at[1])} - 1) & (0 - continues);
  if (second_less_one < 0x7f) [[likely]] {
    value = first + (second_less_one << 7);
    at += 1 + continues;
    return true;
  }
  const size_t size = DecodeLowVarint(Load<uint64_t>(at), value);
  if (size == 0 || at[size - 1] == 0) return false;
  at += size;
  return true;
}

// A varint of up to four bytes, with its first byte lowest.
struct ShortVarint {
  static constexpr uint32_t kLimit = 1 << 28;

  // `value` is below kLimit.
  explicit ShortVarint(uint32_t value) : size(VarintSize(value)) {
    value = (value & 0x3fff) | (value & 0xfffc000) << 2;
    bytes = (value & 0x007f007f) | (value & 0x3f803f80) << 1 | 0x808080 >> 8 * (4 - size);
  }

  uint32_t size;
  uint32_t bytes;
};

}  // namespace millrace::inline base
