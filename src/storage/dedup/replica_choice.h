#pragma once

// Chooses among the samples that several replicas scraped from one target.
//
// Each replica's samples are cut into runs, at every missed scrape and stale marker. A run has
// settled once it is kSettlingMs old: until then its replica may have just restarted, and may
// record rates from half-empty windows. Where runs overlap, the best one supplies the samples:
//
//   1. a settled run, of the first replica that has one;
//   2. else the run that began first;
//   3. else a lone sample, of the first replica that has one.
//
//   a        x x x x         x x x x x x x x x      a restarts, and settles
//   b         x x x x x x x x x x x x x x x x x
//   chosen   a a a a  b b b b b b b b  a a a a
//
// The rules look only at the samples near each one, and never at what was chosen before. So a
// sample is chosen or not whatever range is asked for.

#include <cstdint>
#include <span>
#include <vector>

#include "storage/dedup/replica_samples.h"
#include "storage/lookup.h"

namespace millrace::storage {

inline constexpr int64_t kSettlingMs = 5 * kMinuteMs;
// Samples that are farther apart than this never belong to one run.
inline constexpr int64_t kMaxRunStepMs = kLongestScrapeIntervalMs * 11 / 10;

// The times whose samples can bear on the choice inside `range`. Whether a sample continues a run
// depends on the two steps before it and the one after, and a run can hide a sample a step away.
constexpr TimeRange RangeForChoice(TimeRange range) {
  if (range.empty()) return range;
  return {SaturatingAdd(range.min, -kSettlingMs - 3 * kMaxRunStepMs),
          SaturatingAdd(range.max, 3 * kMaxRunStepMs)};
}

// Cannot overflow. `from` is not after `to`.
constexpr uint64_t ElapsedMs(Timestamp from, Timestamp to) {
  return static_cast<uint64_t>(to) - static_cast<uint64_t>(from);
}

// The samples [begin, end) of one replica: live ones, or one stale marker.
struct ReplicaStretch {
  const SampleColumns* replica;
  size_t begin;
  size_t end;

  Timestamp first() const { return replica->times()[begin]; }
  Timestamp last() const { return replica->times()[end - 1]; }
};

struct ReplicaChoice {
  std::vector<ReplicaStretch> stretches;  // In time order.
  std::vector<ReplicaSwitch> switches;
};

// Chooses samples inside `range` and a little around it, at about the spacing of one replica. A
// stale marker is chosen only if no replica still has the series. The replicas hold their samples
// of RangeForChoice(range), and must outlive the result.
ReplicaChoice ChooseSamples(std::span<const SampleColumns> replicas, TimeRange range);

// Whether ChooseSamples() would take all of `range` from this first replica, whatever the others
// hold. They then need not be read.
bool SuppliesAll(const SampleColumns& first, TimeRange range);

}  // namespace millrace::storage
