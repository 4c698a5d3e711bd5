#pragma once

// Decides which steps of a query come from a cached answer, and which are evaluated.

#include <span>
#include <vector>

#include "query_cache/footprint.h"

namespace millrace::query_cache {

struct StepRun {
  TimeRange steps;  // The times of the first and the last.
  bool is_cached;
};

struct ReuseRules {
  // The samples around a window decide which replica supplies it.
  bool has_replica_margins = false;
  // A step may depend on all that was read before it. Then only the steps before the first change
  // are reused, and the evaluation starts with the last of those, so that no sample goes unseen.
  bool depends_on_past = false;
};

// The times that an evaluation of `steps` may depend on through this selector.
TimeRange TimesBehind(const SelectorTimes& selector, TimeRange steps, bool has_replica_margins);

// Covers `steps` with runs in time order, of which few are to be evaluated. `cached` overlaps
// `steps` on the same grid, and `changes` are the sample times that have changed since.
std::vector<StepRun> PlanReuse(const Footprint& footprint, TimeRange steps, int64_t step_ms,
                               TimeRange cached, std::span<const TimeRange> changes,
                               ReuseRules rules);

}  // namespace millrace::query_cache
