#pragma once

#include <span>

#include "storage/read.h"

namespace millrace::storage {

// After a counter reset, a joined counter may be no lower than before, if it came from a replica
// with a lower base. It then rises by what was counted since the reset, which is all that a rate
// needs. Its shifts show such a reset: one ends there, and the next begins at the same time.
inline bool IsHiddenReset(std::span<const CounterShift> shifts, size_t i) {
  return i > 0 && shifts[i - 1].from == shifts[i].from;
}

}  // namespace millrace::storage
