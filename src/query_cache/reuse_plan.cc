#include "query_cache/reuse_plan.h"

#include <algorithm>

#include "storage/dedup/replica_choice.h"

namespace millrace::query_cache {
namespace {

// Each evaluation selects its series anew.
constexpr size_t kMaxEvaluations = 3;

// The times of the steps whose result `change` may alter. They need not lie on the grid.
TimeRange StepsSpoiledBy(TimeRange change, const SelectorTimes& selector, TimeRange steps,
                         ReuseRules rules) {
  if (!change.Overlaps(TimesBehind(selector, steps, rules.has_replica_margins)))
    return TimeRange::Empty();
  if (selector.is_fixed) return steps;
  const TimeRange reach = TimesBehind(selector, {0, 0}, rules.has_replica_margins);
  return steps.Intersect(
      {SaturatingAdd(change.min, -reach.max),
       rules.depends_on_past ? kMaxTime : SaturatingAdd(change.max, -reach.min)});
}

// The runs of steps that are not cached or are spoiled, in time order and apart.
std::vector<TimeRange> FindMissing(const Footprint& footprint, TimeRange steps, int64_t step_ms,
                                   TimeRange cached, std::span<const TimeRange> changes,
                                   ReuseRules rules) {
  // How many more spoiled ranges cover each step than the step before.
  std::vector<int64_t> edges((steps.max - steps.min) / step_ms + 2);
  const auto spoil = [&](TimeRange times) {
    if (times.empty()) return;
    ++edges[(times.min - steps.min + step_ms - 1) / step_ms];
    --edges[(times.max - steps.min) / step_ms + 1];
  };
  if (steps.min < cached.min)
    spoil({steps.min, rules.depends_on_past ? steps.max : cached.min - 1});
  spoil({cached.max + 1, steps.max});
  for (const SelectorTimes& selector : footprint.selectors) {
    for (const TimeRange change : changes) spoil(StepsSpoiledBy(change, selector, steps, rules));
  }
  std::vector<TimeRange> missing;
  int64_t covering = 0;
  for (size_t step = 0; step + 1 < edges.size(); ++step) {
    const Timestamp time = steps.min + static_cast<int64_t>(step) * step_ms;
    if (covering == 0 && edges[step] > 0) missing.push_back({time, time});
    covering += edges[step];
    if (covering > 0) missing.back().max = time;
  }
  return missing;
}

// Joins the runs whose windows would read the same samples twice, and then the closest ones.
void JoinCloseRuns(const Footprint& footprint, std::vector<TimeRange>& runs) {
  if (runs.size() < 2) return;
  int64_t max_gap_ms = 0;
  for (const SelectorTimes& selector : footprint.selectors)
    max_gap_ms = std::max(max_gap_ms, selector.times.max - selector.times.min);
  if (runs.size() > kMaxEvaluations) {
    std::vector<int64_t> gaps;
    for (size_t i = 1; i < runs.size(); ++i) gaps.push_back(runs[i].min - runs[i - 1].max);
    std::ranges::sort(gaps, std::greater());
    max_gap_ms = std::max(max_gap_ms, gaps[kMaxEvaluations - 1]);
  }
  size_t last = 0;
  for (size_t i = 1; i < runs.size(); ++i) {
    if (runs[i].min - runs[last].max <= max_gap_ms) {
      runs[last].max = runs[i].max;
    } else {
      runs[++last] = runs[i];
    }
  }
  runs.resize(last + 1);
}

}  // namespace

TimeRange TimesBehind(const SelectorTimes& selector, TimeRange steps, bool has_replica_margins) {
  const TimeRange read = selector.ReadBy(steps);
  if (!has_replica_margins) return read;
  return storage::RangeForChoice({read.min - storage::kLongestScrapeIntervalMs, read.max});
}

std::vector<StepRun> PlanReuse(const Footprint& footprint, TimeRange steps, int64_t step_ms,
                               TimeRange cached, std::span<const TimeRange> changes,
                               ReuseRules rules) {
  std::vector<TimeRange> missing = FindMissing(footprint, steps, step_ms, cached, changes, rules);
  if (rules.depends_on_past && !missing.empty())
    missing[0].min = std::max(missing[0].min - step_ms, steps.min);
  JoinCloseRuns(footprint, missing);
  std::vector<StepRun> runs;
  Timestamp next = steps.min;
  for (const TimeRange run : missing) {
    if (next < run.min) runs.push_back({{next, run.min - step_ms}, true});
    runs.push_back({run, false});
    next = run.max + step_ms;
  }
  if (next <= steps.max) runs.push_back({{next, steps.max}, true});
  return runs;
}

}  // namespace millrace::query_cache
