#pragma once

#include <cstdint>

#include "model/time.h"

namespace millrace::db {

// The partition that holds `time`. Partitions are `width_ms` wide, and count from the Unix epoch.
// All before it is one, so that a sender of garbage times cannot cause files without bound.
constexpr TimeRange PartitionOf(Timestamp time, int64_t width_ms) {
  if (time < 0) return {kMinTime, -1};
  const Timestamp start = time - time % width_ms;
  return {start, SaturatingAdd(start, width_ms - 1)};
}

}  // namespace millrace::db
