#pragma once

// A noisy reading is predicted better by an average of the last few than by the last alone, since a
// step that is noise is partly taken back by the next. So a step is stored as its error: the step,
// plus a fixed part of the error before. With a half:
//
//   steps    8  -6   2
//   errors   8  -2   1

#include <cstdint>
#include <span>

namespace millrace::codec {

// The part is in sixteenths, so this many are the whole.
inline constexpr unsigned kWholeCarry = 16;

inline int64_t CarriedPart(int64_t error, unsigned carry) {
  return static_cast<int64_t>(static_cast<uint64_t>(error) * carry + kWholeCarry / 2) >> 4;
}

// The part that suits these steps, or 0 if smoothing is unlikely to help.
unsigned ChooseCarry(std::span<const int64_t> steps);
// Replaces the steps by their errors, and returns whether those are smaller.
bool SmoothSteps(std::span<int64_t> steps, unsigned carry);

}  // namespace millrace::codec
