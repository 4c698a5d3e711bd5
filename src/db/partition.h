#pragma once

#include <cstdint>

#include "model/time.h"

namespace millrace {

// The partition that holds `time`. Partitions are `width_ms` wide, and count from the Unix epoch.
constexpr TimeRange PartitionOf(Timestamp time, int64_t width_ms) {
  const int64_t remainder = time % width_ms;
  const int64_t offset = remainder < 0 ? remainder + width_ms : remainder;
  return {SaturatingAdd(time, -offset), SaturatingAdd(time, width_ms - 1 - offset)};
}

}  // namespace millrace
