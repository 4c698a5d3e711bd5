#include "db/testing/simulation.h"

#include <cstdlib>
#include <iostream>

#include "base/testing/status_matchers.h"

namespace millrace::db {
namespace {

uint64_t NumberFromEnvironment(const char* name, uint64_t otherwise) {
  const char* const text = std::getenv(name);
  return text == nullptr ? otherwise : std::stoull(text);
}

// MILLRACE_SIM_FIRST_SEED and MILLRACE_SIM_SEEDS choose other runs, or more.
TEST(Simulation, EveryReadAgreesWithTheModelThroughCrashesAndFaults) {
#ifdef NDEBUG
  constexpr uint64_t kSeeds = 200;
#else
  constexpr uint64_t kSeeds = 30;
#endif
  const uint64_t first = NumberFromEnvironment("MILLRACE_SIM_FIRST_SEED", 1);
  const uint64_t seeds = NumberFromEnvironment("MILLRACE_SIM_SEEDS", kSeeds);
  SimulationCounts counts;
  for (uint64_t seed = first; seed < first + seeds; ++seed) ASSERT_OK(Simulate(seed, counts));
  std::cout << seeds << " seeds, " << counts.steps << " steps, " << counts.power_cuts + counts.kills
            << " crashes (" << counts.power_cuts << " power cuts, " << counts.kills << " kills, "
            << counts.crashes_in_recovery << " in recovery), " << counts.failed_calls
            << " failed calls, " << counts.refused_on_full_disk << " writes on a full disk, "
            << counts.snapshots_checked << " snapshots, " << counts.manifests_rebuilt
            << " rebuilt manifests, " << counts.pinned_reads << " pinned reads\n";
}

TEST(Simulation, CatchesAMissingSync) {
  for (const char* const path : {".wal", "data/wal", ".block", "data/blocks", "data/MANIFEST"}) {
    SimulationCounts counts;
    uint64_t seed = 1;
    while (seed <= 20 && Simulate(seed, counts, path).ok()) ++seed;
    EXPECT_LE(seed, 20) << "nothing noticed that " << path << " is never synced";
  }
}

}  // namespace
}  // namespace millrace::db
