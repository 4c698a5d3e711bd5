#pragma once

#include <cstdint>
#include <span>

#include "base/buffer.h"
#include "model/time.h"

namespace millrace::head {

// Times as they arrived, put in order.
struct TimeOrder {
  Buffer<Timestamp> times;  // Strictly rising.
  // The row that each came from, which of equal times is the last. Empty if nothing moved.
  Buffer<uint32_t> rows;

  // Orders `times` and fills `rows`. Costs little where they are a few sorted runs.
  void Sort();
};

}  // namespace millrace::head
