#pragma once

#include <memory>
#include <span>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "promql/engine/range_input.h"

namespace millrace::promql {

// The samples of one window: those from `first` to before `end`.
struct SampleSpan {
  uint32_t first;
  uint32_t end;

  uint32_t size() const { return end - first; }
};

// What rate() works out without a series' values: one of each a step, or none yet.
struct RateFactors {
  // Turns the rise between the first and last sample into the result.
  std::vector<double> factors;
  // A counter that starts above its rise times this would not be extrapolated below zero.
  std::vector<double> min_zero_distances;
  // Those of the series that they were worked out for.
  std::vector<storage::ReplicaSwitch> switches;
};

// All that depends on a series' times, and not on its values.
struct WindowBounds {
  std::vector<Timestamp> times;   // Only where they may be cached.
  std::vector<SampleSpan> spans;  // One a step.
  // The longest stretch of steps whose windows have samples and move by one at each, as when the
  // step is the scrape interval. The windows' first and last samples are then plain columns.
  size_t sliding_first = 0;
  size_t sliding_end = 0;
  RateFactors rate_factors;
};

// Series that are scraped together have equal times, so their windows are found once. They take
// turns with other targets' series in label order, hence a cache by content. For one thread.
class WindowBoundsCache {
 public:
  WindowBoundsCache(WindowGrid windows, Evaluation& evaluation)
      : windows_(windows), memory_(evaluation.NewReservation()) {}

  // Valid until the next call.
  absl::StatusOr<WindowBounds*> Find(std::span<const Timestamp> times);

 private:
  void Compute(std::span<const Timestamp> times, WindowBounds& bounds) const;

  const WindowGrid windows_;
  // Null for times that were seen only once, and may not come again.
  absl::flat_hash_map<size_t, std::unique_ptr<WindowBounds>> by_hash_;
  size_t cached_bytes_ = 0;
  WindowBounds uncached_;
  MemoryReservation memory_;
};

}  // namespace millrace::promql
