#pragma once

#include <cstdint>

#include "base/status.h"
#include "peers/options.h"

namespace millrace::peers {

struct SimulationCounts {
  uint64_t crashes = 0;
  uint64_t lost_disks = 0;
  uint64_t restores = 0;
  uint64_t partitions = 0;
  uint64_t deletes = 0;
  uint64_t mended_blocks = 0;
  uint64_t repaired_samples = 0;
  uint64_t conflicts = 0;
};

// Runs two or three nodes through writes, deletes, partitions, crashes, failing calls, damage and
// lost disks, also in the midst of a repair. Then it lets them recover, and checks that they are
// equal as far as their retentions allow, hold each sample that a surviving disk has acknowledged,
// in its latest value, and hold nothing deleted. An error has the seed and its steps.
absl::Status Simulate(uint64_t seed, SimulationCounts& counts,
                      PlantedFault fault = PlantedFault::kNone);

}  // namespace millrace::peers
