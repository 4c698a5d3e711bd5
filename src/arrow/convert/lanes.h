#pragma once

// Sixteen bytes as a vector, which every target has. The loops that use them are too short for a
// choice of instructions at run time, and the compiler leaves them scalar.

#include <cstdint>

#include "base/bytes.h"

namespace millrace::arrow {

__extension__ using TwoWords = uint64_t __attribute__((vector_size(16)));
__extension__ using FourWords = uint32_t __attribute__((vector_size(16)));

inline TwoWords LoadTwoWords(const void* at) {
  return Load<TwoWords>(static_cast<const char*>(at));
}
inline void StoreTwoWords(void* at, TwoWords words) { Store(static_cast<char*>(at), words); }

// Has a bit if any lane has it.
inline uint64_t BitsOfAny(TwoWords words) { return words[0] | words[1]; }

}  // namespace millrace::arrow
