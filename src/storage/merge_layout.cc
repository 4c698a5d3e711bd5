#include "storage/merge_layout.h"

#include <algorithm>

namespace millrace::storage {

absl::Status MergeLayout::Find(std::span<MergeStream* const> inputs, bool with_intervals) {
  claims_.clear();
  TimeRange earlier = TimeRange::Empty();
  for (size_t i = 0; i < inputs.size(); ++i) {
    const TimeRange range = inputs[i]->range();
    if (range.empty()) continue;
    const bool overlaps = earlier.Overlaps(range) ||
                          (i + 1 < inputs.size() && inputs[i + 1]->range().min <= range.max);
    MR_TRY(inputs[i]->Open());
    runs_.clear();
    if (with_intervals) {
      MR_TRY(inputs[i]->unfiltered().ReadRuns(runs_));
    } else if (overlaps) {
      MR_TRY(inputs[i]->ReadRuns(runs_));
    } else {
      runs_.push_back({range});
    }
    for (const SampleRun& run : runs_) AddClaims(*inputs[i], run);
    earlier.Extend(range);
  }
  const auto start = [](const MergeStretch& claim) { return claim.run.range.min; };
  if (!std::ranges::is_sorted(claims_, {}, start)) std::ranges::sort(claims_, {}, start);
  stretches_.clear();
  for (const MergeStretch& claim : claims_) AddStretch(claim);
  return absl::OkStatus();
}

void MergeLayout::AddClaims(MergeStream& input, const SampleRun& run) {
  const TimeRange range = run.range.Intersect(input.range());
  if (range.empty()) return;
  if (input.deleted().empty()) return claims_.push_back({{range, run.interval_ms}, &input});
  // An end that a delete made is no sample, so it must not seem to continue a neighbouring run.
  const auto interrupt = [&](Timestamp time) {
    if (run.interval_ms != 0) claims_.push_back({{{time, time}}, nullptr});
  };
  for (const TimeRange part : UndeletedParts(range, input.deleted())) {
    if (part.min > range.min) interrupt(part.min - 1);
    claims_.push_back({{part, run.interval_ms}, &input});
    if (part.max < range.max) interrupt(part.max + 1);
  }
}

// No earlier claim starts later, so the stretches that reach this one's start have no gap between
// them. They lose their input where it covers them, and it keeps what lies past them all.
void MergeLayout::AddStretch(MergeStretch claim) {
  const TimeRange range = claim.run.range;
  if (stretches_.empty() || stretches_.back().run.range.max < range.min) {
    return stretches_.push_back(claim);
  }
  const Timestamp reach = stretches_.back().run.range.max;
  displaced_.clear();
  for (; !stretches_.empty() && stretches_.back().run.range.max >= range.min; stretches_.pop_back())
    displaced_.push_back(stretches_.back());
  const auto add_part = [this](MergeStretch stretch, TimeRange part) {
    stretch.run.range = stretch.run.range.Intersect(part);
    if (!stretch.run.range.empty()) stretches_.push_back(stretch);
  };
  if (range.min != kMinTime) add_part(displaced_.back(), {.max = range.min - 1});
  stretches_.push_back({{{range.min, std::min(range.max, reach)}}, nullptr});
  if (range.max > reach) return add_part(claim, {.min = reach + 1});
  if (range.max == reach) return;
  for (size_t i = displaced_.size(); i-- > 0;) add_part(displaced_[i], {.min = range.max + 1});
}

}  // namespace millrace::storage
