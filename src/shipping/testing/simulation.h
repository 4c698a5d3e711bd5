#pragma once

#include <cstdint>

#include "shipping/testing/test_node.h"

namespace millrace::shipping {

struct SimulationCounts {
  uint64_t steps = 0;
  uint64_t bucket_faults = 0;
  uint64_t crashes = 0;
  uint64_t lost_disks = 0;
  uint64_t takeovers = 0;  // Starts on an empty directory that found a store.
  uint64_t refused_starts = 0;
  uint64_t replaced_writers = 0;  // Those that found it out while they ran.
  uint64_t restores = 0;
  uint64_t purges = 0;
  uint64_t deleted_objects = 0;
};

// Runs two servers on one bucket through random work and faults, one between the requests of the
// other. Returns the first breach of these:
//
//   - A server reads what it has acknowledged, also after a crash.
//   - A new disk gets a state that the store was in, with all that the lag had called shipped.
//   - With a sound bucket, the lag is at most 20 seconds, and a clean stop loses nothing.
//   - A moment of the grace period can be restored, and a purge leaves no deleted series.
//
// One seed always gives the same run. With MILLRACE_SIM_TRACE set, it prints each step.
absl::Status Simulate(uint64_t seed, SimulationCounts& counts, const BucketRoute::Lies& lies = {});

}  // namespace millrace::shipping
