#pragma once

// Lanes let several threads apply a group of writes at once. Each series belongs to one lane. A
// thread takes a lane, and appends that lane's rows of every write in order, so each series still
// gets its samples in the order of the WAL.

#include <array>
#include <atomic>
#include <cstdint>

#include <absl/functional/function_ref.h>

#include "model/series_id.h"
#include "storage/write.h"

namespace millrace::head {

inline constexpr size_t kLanes = 16;
// Neighbouring series share a lane, so that threads share no cache line of an array by series.
inline constexpr SeriesId kNeighboursInALane = 256;

constexpr size_t LaneOf(SeriesId series) { return series / kNeighboursInALane % kLanes; }

// Calls work(0) to work(count - 1), on any threads, and returns when all have finished.
using ParallelRunner = absl::FunctionRef<void(size_t count, absl::FunctionRef<void(size_t)> work)>;

// The rows of one write, by lane.
struct LanedRows {
  // Reorders `unsorted`, and borrows it. The rows of a series keep their order.
  void Sort(storage::SampleRows& unsorted);

  const storage::SampleRows* rows = nullptr;
  std::array<uint32_t, kLanes + 1> starts = {};
  std::atomic<uint64_t> late = 0;  // How many were late, once they are applied.
};

}  // namespace millrace::head
