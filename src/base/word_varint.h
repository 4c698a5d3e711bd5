#pragma once

#include <bit>
#include <cstdint>

#include "base/bytes.h"

namespace millrace::inline base {

// Reads a varint of up to eight bytes with no branch on its length, and advances `at`. Eight bytes
// must be readable. Returns false, and changes nothing, for a longer varint.
[[gnu::always_inline]] inline bool LoadWordVarint(const char*& at, uint64_t& value) {
  constexpr uint64_t kContinues = 0x8080808080808080;
  auto word = Load<uint64_t>(at);
  const uint64_t stops = ~word & kContinues;
  if (stops == 0) [[unlikely]]
    return false;
  at += std::countr_zero(stops) / 8 + 1;
  word &= (stops ^ (stops - 1)) & ~kContinues;
  word = (word & 0x007f007f007f007f) | (word & 0x7f007f007f007f00) >> 1;
  word = (word & 0x00003fff00003fff) | (word & 0x3fff00003fff0000) >> 2;
  value = (word & 0x000000000fffffff) | (word & 0x0fffffff00000000) >> 4;
  return true;
}

}  // namespace millrace::inline base
