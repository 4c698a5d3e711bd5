#include "storage/change_log.h"

#include <algorithm>

namespace millrace::storage {
namespace {

constexpr size_t kMaxChangeSpans = 512;

// 0 if the two overlap.
uint64_t GapBetween(TimeRange a, TimeRange b) {
  const TimeRange both = a.Intersect(b);
  return both.empty() ? static_cast<uint64_t>(both.min) - static_cast<uint64_t>(both.max) : 0;
}

}  // namespace

void ChangeLog::Record(std::span<const TimeRange> ranges) {
  if (ranges.empty()) return;
  const MutexLock lock(mutex_);
  ++sequence_;
  for (const TimeRange times : ranges) {
    if (!times.empty()) Overwrite(times);
    if (spans_.size() > kMaxChangeSpans) JoinNeighbours();
  }
}

uint64_t ChangeLog::sequence() const {
  const MutexLock lock(mutex_);
  return sequence_;
}

std::vector<TimeRange> ChangeLog::ChangedAfter(uint64_t after) const {
  std::vector<TimeRange> changed;
  const MutexLock lock(mutex_);
  for (const Span& span : spans_) {
    if (span.sequence > after) changed.push_back(span.times);
  }
  return changed;
}

void ChangeLog::Overwrite(TimeRange times) {
  const auto first = std::ranges::partition_point(
      spans_, [times](const Span& span) { return span.times.max < times.min; });
  const auto end = std::partition_point(
      first, spans_.end(), [times](const Span& span) { return span.times.min <= times.max; });
  std::array<Span, 3> pieces = {};
  size_t count = 0;
  if (first != end && first->times.min < times.min)
    pieces[count++] = {{first->times.min, times.min - 1}, first->sequence};
  pieces[count++] = {times, sequence_};
  if (first != end && end[-1].times.max > times.max)
    pieces[count++] = {{times.max + 1, end[-1].times.max}, end[-1].sequence};
  spans_.insert(spans_.erase(first, end), pieces.begin(), pieces.begin() + count);
}

// A join makes some time look as new as the later of the two changes. That harms only readers from
// before that change, so the cost of a join falls with its age.
void ChangeLog::JoinNeighbours() {
  std::vector<double> costs;
  costs.reserve(spans_.size());
  for (size_t i = 0; i + 1 < spans_.size(); ++i) {
    const Span& a = spans_[i];
    const Span& b = spans_[i + 1];
    const auto edge = a.sequence > b.sequence ? &TimeRange::max : &TimeRange::min;
    const double added = static_cast<double>(b.times.*edge) - static_cast<double>(a.times.*edge);
    costs.push_back(added / static_cast<double>(sequence_ - std::max(a.sequence, b.sequence) + 1));
  }
  std::vector<double> ranked = costs;
  const auto median = ranked.begin() + std::ssize(ranked) / 2;
  std::ranges::nth_element(ranked, median);
  size_t kept = 0;
  for (size_t i = 0; i < spans_.size(); ++i) {
    Span span = spans_[i];
    if (i < costs.size() && costs[i] <= *median) {
      const Span& next = spans_[++i];
      span = {{span.times.min, next.times.max}, std::max(span.sequence, next.sequence)};
    }
    spans_[kept++] = span;
  }
  spans_.resize(kept);
}

void WrittenTimes::AddOutsideLast(Timestamp time) {
  const TimeRange point = {time, time};
  if (count_ > 0 && GapBetween(ranges_[last_], point) <= max_gap_ms_)
    return ranges_[last_].Extend(point);
  for (last_ = 0; last_ < count_; ++last_) {
    if (GapBetween(ranges_[last_], point) <= max_gap_ms_) return ranges_[last_].Extend(point);
  }
  ranges_[count_++] = point;
  if (count_ <= kMaxRanges) return;

  // Joins the two closest ranges, and from now on bridges gaps of that size.
  std::ranges::sort(ranges_, {}, &TimeRange::min);
  const auto gap_after = [this](size_t i) { return GapBetween(ranges_[i], ranges_[i + 1]); };
  last_ = 0;
  for (size_t i = 1; i < kMaxRanges; ++i) {
    if (gap_after(i) < gap_after(last_)) last_ = i;
  }
  max_gap_ms_ = std::max(max_gap_ms_, gap_after(last_));
  ranges_[last_].Extend(ranges_[last_ + 1]);
  ranges_[last_ + 1] = ranges_[--count_];
}

}  // namespace millrace::storage
