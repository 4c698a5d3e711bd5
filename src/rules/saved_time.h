#pragma once

#include <cstdint>

#include "base/bytes.h"

namespace millrace::rules {

// Reads a time of the clock, or a length of time, from the state file. One that is millions of
// years long fails `in` and gives 0, so a few of these can be added without overflow.
inline int64_t ReadSavedTime(ByteReader& in) {
  constexpr int64_t kLongestMs = int64_t{1} << 58;
  const int64_t ms = in.Signed();
  if (ms >= -kLongestMs && ms <= kLongestMs) return ms;
  in.Fail();
  return 0;
}

}  // namespace millrace::rules
