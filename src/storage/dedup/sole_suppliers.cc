#include "storage/dedup/sole_suppliers.h"

#include <algorithm>

#include "storage/dedup/replica_choice.h"
#include "storage/deletions.h"

namespace millrace::storage {

void SoleSuppliers::Clear() {
  replicas_ = 0;
  taken_.clear();
  found_.clear();
}

void SoleSuppliers::Add(std::span<const SampleRun> runs) {
  for (size_t i = 0; i < runs.size();) {
    SampleRun whole = runs[i];
    for (++i; i < runs.size() && whole.IsContinuedBy(runs[i]); ++i)
      whole.range.Extend(runs[i].range);
    AddSteadyRun(whole);
  }
  std::ranges::sort(found_, {}, [](const SoleSupplier& one) { return one.range.min; });

  for (const SampleRun& run : runs) {
    taken_.push_back({SaturatingAdd(run.range.min, -kMaxRunStepMs),
                      SaturatingAdd(run.range.max, kMaxRunStepMs)});
  }
  std::ranges::sort(taken_, {}, &TimeRange::min);
  size_t kept = 0;
  for (const TimeRange range : taken_) {
    if (kept > 0 && taken_[kept - 1].Overlaps(range)) {
      taken_[kept - 1].Extend(range);
    } else {
      taken_[kept++] = range;
    }
  }
  taken_.resize(kept);
  ++replicas_;
}

void SoleSuppliers::AddSteadyRun(const SampleRun& run) {
  if (run.interval_ms <= 0 || run.interval_ms > kMaxRunStepMs * 6 / 7) return;
  const int64_t step = run.interval_ms + run.interval_ms / 6;
  // An end of the range may lie a step from a sample, and the outermost step may count as a missed
  // scrape, since its neighbour outside is unknown. Settling ends at a sample too.
  const TimeRange settled = {SaturatingAdd(run.range.min, kSettlingMs + 3 * step),
                             SaturatingAdd(run.range.max, -2 * step)};
  if (settled.empty()) return;
  const auto first = std::ranges::lower_bound(taken_, settled.min, {}, &TimeRange::max);
  const auto end = std::ranges::upper_bound(first, taken_.end(), settled.max, {}, &TimeRange::min);
  for (const TimeRange part : UndeletedParts(settled, {first, end})) {
    const TimeRange inner = {part.min + step, part.max - step};
    if (!inner.empty()) found_.push_back({inner, replicas_});
  }
}

bool SoleSuppliers::Covers(TimeRange range) const {
  const SoleSupplier* const first = From(range.min);
  return first != nullptr && first->range.Covers(range);
}

const SoleSupplier* SoleSuppliers::From(Timestamp time) const {
  const auto found = std::ranges::lower_bound(
      found_, time, {}, [](const SoleSupplier& one) { return one.range.max; });
  return found == found_.end() ? nullptr : &*found;
}

}  // namespace millrace::storage
