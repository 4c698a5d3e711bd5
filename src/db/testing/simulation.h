#pragma once

#include <cstdint>
#include <string_view>

#include "base/status.h"

namespace millrace::db {

struct SimulationCounts {
  uint64_t steps = 0;
  uint64_t power_cuts = 0;
  uint64_t kills = 0;
  uint64_t crashes_in_recovery = 0;  // Counted among the two above.
  uint64_t crashes_with_image = 0;
  uint64_t writes_before_replay = 0;
  uint64_t failed_calls = 0;
  uint64_t refused_on_full_disk = 0;
  uint64_t manifests_rebuilt = 0;
  uint64_t snapshots_checked = 0;
  uint64_t pinned_reads = 0;
};

// Runs a database through random work and random faults, and compares what it reads with sorted
// maps. Returns the first difference. One seed always gives the same run. The disk ignores the
// syncs of paths that contain `ignored_syncs`, which a sound simulation must notice.
absl::Status Simulate(uint64_t seed, SimulationCounts& counts, std::string_view ignored_syncs = {});

}  // namespace millrace::db
