#include "rules/plan/steps.h"

#include <algorithm>

#include <xxhash.h>

namespace millrace::rules {
namespace {

Timestamp ClampForGrid(Timestamp time) {
  constexpr Timestamp kFarthest = Timestamp{1} << 60;
  return std::clamp(time, -kFarthest, kFarthest);
}

}  // namespace

uint64_t StableHash(std::string_view bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

Grid Grid::Of(std::string_view group, int64_t interval_ms) {
  return {interval_ms, static_cast<int64_t>(StableHash(group) % interval_ms)};
}

Timestamp Grid::LastUpTo(Timestamp time) const {
  return FloorDivide(ClampForGrid(time) - phase_ms, interval_ms) * interval_ms + phase_ms;
}

Timestamp Grid::FirstFrom(Timestamp time) const {
  const Timestamp before = LastUpTo(time);
  return before == ClampForGrid(time) ? before : before + interval_ms;
}

int64_t Grid::Count(TimeRange times) const {
  const TimeRange steps = StepsIn(times);
  return steps.empty() ? 0 : (steps.max - steps.min) / interval_ms + 1;
}

void TimeSet::Add(TimeRange times, int64_t bridge_ms) {
  if (times.empty()) return;
  const TimeRange near = {SaturatingAdd(times.min, -bridge_ms),
                          SaturatingAdd(times.max, bridge_ms)};
  const auto first =
      std::ranges::partition_point(ranges_, [&](TimeRange one) { return one.max < near.min; });
  auto end = first;
  for (; end != ranges_.end() && end->min <= near.max; ++end) times.Extend(*end);
  ranges_.insert(ranges_.erase(first, end), times);
}

void TimeSet::Remove(TimeRange times) {
  if (times.empty()) return;
  std::vector<TimeRange> kept;
  for (const TimeRange one : ranges_) {
    if (one.min < times.min) kept.push_back({one.min, std::min(one.max, times.min - 1)});
    if (one.max > times.max) kept.push_back({std::max(one.min, times.max + 1), one.max});
  }
  ranges_ = std::move(kept);
}

void TimeSet::KeepOnly(const TimeSet& other) {
  std::vector<TimeRange> kept;
  for (const TimeRange one : ranges_) {
    for (const TimeRange allowed : other.ranges_) {
      if (one.Overlaps(allowed)) kept.push_back(one.Intersect(allowed));
    }
  }
  ranges_ = std::move(kept);
}

void TimeSet::Put(ByteBuffer& out) const {
  PutVarint(out, ranges_.size());
  for (const TimeRange one : ranges_) {
    PutSigned(out, one.min);
    PutSigned(out, one.max);
  }
}

TimeSet TimeSet::Read(ByteReader& in) {
  TimeSet set;
  for (size_t count = in.Count(); count > 0; --count) set.Add({in.Signed(), in.Signed()});
  return set;
}

}  // namespace millrace::rules
