#include "promql/window_bounds.h"

#include <algorithm>

namespace millrace {
namespace {

constexpr size_t kMostCachedBytes = 8 << 20;
constexpr size_t kBytesPerSighting = 32;

// Finds the first sample after each of some limits, which rise in equal steps.
class WindowEdge {
 public:
  explicit WindowEdge(std::span<const Timestamp> times) : times_(times) {}

  // Samples mostly come in equal steps too, so the last move is tried before any search.
  uint32_t MovePast(Timestamp limit) {
    const size_t guess = at_ + last_move_;
    const bool is_right = guess < times_.size() && times_[guess] > limit &&
                          (last_move_ == 0 || times_[guess - 1] <= limit);
    if (!is_right) last_move_ = Search(limit) - at_;
    return at_ += last_move_;
  }

 private:
  size_t Search(Timestamp limit) const {
    constexpr size_t kNear = 8;
    size_t at = at_;
    for (const size_t stop = std::min(at + kNear, times_.size()); at < stop; ++at) {
      if (times_[at] > limit) return at;
    }
    return std::upper_bound(times_.begin() + at, times_.end(), limit) - times_.begin();
  }

  const std::span<const Timestamp> times_;
  size_t at_ = 0;
  size_t last_move_ = 0;
};

}  // namespace

void WindowBoundsCache::Compute(std::span<const Timestamp> times, WindowBounds& bounds) const {
  bounds.rate_shapes.clear();
  bounds.spans.resize(windows_.ends.count);
  WindowEdge first(times);
  WindowEdge last(times);
  for (size_t step = 0; step < bounds.spans.size(); ++step) {
    const Timestamp end = windows_.ends.at(step);
    bounds.spans[step] = {first.MovePast(end - windows_.width_ms), last.MovePast(end)};
  }
}

absl::StatusOr<WindowBounds*> WindowBoundsCache::Find(std::span<const Timestamp> times) {
  const size_t steps = windows_.ends.count;
  const size_t bytes_of_steps = steps * (sizeof(SampleSpan) + sizeof(RateShape));
  MR_TRY(memory_.Cover(cached_bytes_ + bytes_of_steps));
  WindowBounds* bounds = &uncached_;
  // With few steps, searching is quicker than comparing the times.
  constexpr size_t kSamplesPerSearch = 16;
  if (steps > 1 && !times.empty() && times.size() < steps * kSamplesPerSearch) {
    const size_t hash =
        absl::HashOf(times.size(), times.front(), times[times.size() / 2], times.back());
    const auto found = by_hash_.find(hash);
    const bool has_room = cached_bytes_ < kMostCachedBytes;
    if (found == by_hash_.end()) {
      if (has_room) by_hash_.emplace(hash, nullptr);
      cached_bytes_ += has_room ? kBytesPerSighting : 0;
    } else if (found->second != nullptr) {
      const std::vector<Timestamp>& known = found->second->times;
      if (std::equal(known.begin(), known.end(), times.begin(), times.end())) {
        return found->second.get();
      }
    } else if (has_room) {
      MR_TRY(memory_.Grow(times.size_bytes() + bytes_of_steps));
      found->second = std::make_unique<WindowBounds>();
      bounds = found->second.get();
      bounds->times.assign(times.begin(), times.end());
      cached_bytes_ += times.size_bytes() + bytes_of_steps;
    }
  }
  Compute(times, *bounds);
  return bounds;
}

}  // namespace millrace
