#pragma once

#include <cstdint>
#include <cstdlib>
#include <numeric>
#include <string>
#include <vector>

namespace millrace::inline base {

// The seeds that a simulation runs: `usual_count` of them from 1, unless MILLRACE_SIM_SEEDS and
// MILLRACE_SIM_FIRST_SEED ask for more or for others.
inline std::vector<uint64_t> SimulationSeeds(uint64_t usual_count) {
  const auto setting = [](const char* name, uint64_t usual) -> uint64_t {
    const char* const text = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
    return text == nullptr ? usual : std::stoull(text);
  };
  std::vector<uint64_t> seeds(setting("MILLRACE_SIM_SEEDS", usual_count));
  std::iota(seeds.begin(), seeds.end(), setting("MILLRACE_SIM_FIRST_SEED", 1));
  return seeds;
}

}  // namespace millrace::inline base
