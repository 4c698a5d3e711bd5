#include "peers/testing/simulation.h"

#include <iostream>

#include "base/testing/simulation_seeds.h"
#include "base/testing/status_matchers.h"

namespace millrace::peers {
namespace {

TEST(PeerSimulation, EveryNodeEndsWithAllThatWasAcknowledgedAndNothingDeleted) {
#ifdef NDEBUG
  constexpr uint64_t kSeeds = 300;
#else
  constexpr uint64_t kSeeds = 20;
#endif
  const std::vector<uint64_t> seeds = SimulationSeeds(kSeeds);
  SimulationCounts counts;
  for (const uint64_t seed : seeds) EXPECT_OK(Simulate(seed, counts));
  std::cout << seeds.size() << " seeds, " << counts.crashes << " crashes, " << counts.lost_disks
            << " lost disks, " << counts.restores << " restores, " << counts.partitions
            << " partitions, " << counts.deletes << " deletes, " << counts.mended_blocks
            << " mended blocks, " << counts.repaired_samples << " repaired samples, "
            << counts.conflicts << " conflicts\n";
}

// A restored node passes a delete on without its selectors, to a node that alone has the series.
TEST(PeerSimulation, ADeleteWithoutItsSelectorsDoesNotStandForTheWholeOne) {
  SimulationCounts counts;
  EXPECT_OK(Simulate(1107, counts));
}

TEST(PeerSimulation, CatchesPlantedFaults) {
  constexpr uint64_t kMostSeeds = 2000;
  using enum PlantedFault;
  for (const PlantedFault fault :
       {kOlderWriteWins, kDeleteSparesNothing, kRepairIgnoresDeletes, kStaleDigestsAfterStart,
        kSelectorsErasedEarly, kRevisitsUnnoticed, kDeleteUnannounced, kDeletesLeftBehind}) {
    SimulationCounts counts;
    uint64_t seed = fault == kRevisitsUnnoticed ? 140 : 1;  // It is rare, and this saves time.
    while (seed <= kMostSeeds && Simulate(seed, counts, fault).ok()) ++seed;
    std::cout << "fault " << static_cast<int>(fault) << " shows at seed " << seed << "\n";
    EXPECT_LE(seed, kMostSeeds);
  }
}

}  // namespace
}  // namespace millrace::peers
