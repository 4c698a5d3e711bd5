#include "db/testing/simulation.h"

#include <iostream>

#include "base/testing/simulation_seeds.h"
#include "base/testing/status_matchers.h"

namespace millrace::db {
namespace {

TEST(Simulation, EveryReadAgreesWithTheModelThroughCrashesAndFaults) {
#ifdef NDEBUG
  constexpr uint64_t kSeeds = 200;
#else
  constexpr uint64_t kSeeds = 30;
#endif
  const std::vector<uint64_t> seeds = SimulationSeeds(kSeeds);
  SimulationCounts counts;
  for (const uint64_t seed : seeds) ASSERT_OK(Simulate(seed, counts));
  std::cout << seeds.size() << " seeds, " << counts.steps << " steps, "
            << counts.power_cuts + counts.kills << " crashes (" << counts.power_cuts
            << " power cuts, " << counts.kills << " kills, " << counts.crashes_in_recovery
            << " in recovery, " << counts.crashes_with_image << " with a head's image), "
            << counts.writes_before_replay << " writes before a replay, " << counts.failed_calls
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
