#pragma once

#include <array>
#include <memory>
#include <optional>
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

// The part of rate() that depends only on timestamps. Has one entry per step, or is empty until it
// is first needed.
struct RateFactors {
  // Multiplies the increase between the first and last sample to give the result.
  Buffer<double> factors;
  // The distance to zero is the first value divided by the increase. If it is at least this,
  // extrapolation does not reach zero, and the factor applies as it is.
  Buffer<double> min_zero_distances;
  // Those of the series for which these were computed.
  std::vector<storage::ReplicaSwitch> switches;
  std::vector<uint64_t> hidden;
};

// Everything about a series' windows that depends on its timestamps but not on its values.
struct WindowBounds {
  // The cache key: the number of times, and their SeriesSamples::times_id, or else a copy of them.
  // The number is zero if they are not cacheable.
  size_t count = 0;
  const Timestamp* times_id = nullptr;
  std::vector<Timestamp> times;
  Buffer<SampleSpan> spans;  // One per step.
  // The longest range of steps in which each window moves forward by exactly one sample, as when
  // the step equals the scrape interval. There the windows' first samples are adjacent in memory,
  // and so are their last.
  size_t sliding_first = 0;
  size_t sliding_end = 0;
  RateFactors rate_factors;

  // The steps whose windows have at least kSamples, which is 1 or 2. Empty unless they are
  // consecutive.
  template <uint32_t kSamples>
  StepRun RunWith() {
    std::optional<StepRun>& run = runs[kSamples - 1];
    return run ? *run : run.emplace(FindRunWith(kSamples));
  }
  StepRun FindRunWith(uint32_t samples) const;
  std::array<std::optional<StepRun>, 2> runs;
};

// Series that are scraped together have equal timestamps, so their windows need to be found only
// once. In label order they alternate with other targets' series, so the cache is keyed by the
// timestamps. For one thread.
class WindowBoundsCache {
 public:
  explicit WindowBoundsCache(Evaluation& evaluation) : memory_(evaluation.NewReservation()) {}

  WindowBoundsCache(const WindowBoundsCache&) = delete;

  // Equal times must come with equal windows. Valid until the next call.
  absl::StatusOr<WindowBounds*> Find(const SeriesSamples& samples, const WindowGrid& windows);

 private:
  absl::StatusOr<WindowBounds*> FindByTimes(const SeriesSamples& samples,
                                            const WindowGrid& windows);

  // Null for times that were seen only once, and may not come again.
  absl::flat_hash_map<size_t, std::unique_ptr<WindowBounds>> by_hash_;
  size_t cached_bytes_ = 0;
  WindowBounds uncached_;
  WindowBounds* last_ = &uncached_;  // The last result.
  MemoryReservation memory_;
};

}  // namespace millrace::promql
