#include "shipping/testing/simulation.h"

#include <iostream>

#include "base/testing/simulation_seeds.h"
#include "base/testing/status_matchers.h"

namespace millrace::shipping {
namespace {

TEST(BucketSimulation, EveryWriterHasAllThatWasShipped) {
#ifdef NDEBUG
  constexpr uint64_t kSeeds = 300;
#else
  constexpr uint64_t kSeeds = 25;
#endif
  const std::vector<uint64_t> seeds = SimulationSeeds(kSeeds);
  SimulationCounts counts;
  for (const uint64_t seed : seeds) EXPECT_OK(Simulate(seed, counts));
  std::cout << seeds.size() << " seeds, " << counts.steps << " steps, " << counts.bucket_faults
            << " faults of the bucket, " << counts.crashes << " crashes, " << counts.lost_disks
            << " lost disks, " << counts.takeovers << " takeovers, " << counts.refused_starts
            << " refused starts, " << counts.replaced_writers << " replaced writers, "
            << counts.restores << " restores, " << counts.purges << " purges, "
            << counts.deleted_objects << " deleted objects\n";
}

TEST(BucketSimulation, CatchesABucketThatLies) {
  const std::vector<BucketRoute::Lies> all = {{.loses = ".point"},  {.loses = "manifests/"},
                                              {.loses = "blocks/"}, {.keeps = "log/"},
                                              {.keeps = "blocks/"}, {.hides_rivals = true}};
  for (size_t lie = 0; lie < all.size(); ++lie) {
    SimulationCounts counts;
    uint64_t seed = 1;
    while (seed <= 100 && Simulate(seed, counts, all[lie]).ok()) ++seed;
    EXPECT_LE(seed, 100) << "nothing noticed lie " << lie;
  }
}

}  // namespace
}  // namespace millrace::shipping
