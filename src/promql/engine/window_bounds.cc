#include "promql/engine/window_bounds.h"

#include <algorithm>

#include "promql/engine/column_kernels.h"

namespace millrace::promql {
namespace {

constexpr size_t kMaxCachedBytes = 8 << 20;
constexpr size_t kBytesPerCacheEntry = 32;

// The first sample from `at` on that is after `limit`.
[[gnu::noinline]] size_t FirstAfter(std::span<const Timestamp> times, size_t at, Timestamp limit) {
  constexpr size_t kNear = 8;
  for (const size_t stop = std::min(at + kNear, times.size()); at < stop; ++at) {
    if (times[at] > limit) return at;
  }
  return std::upper_bound(times.begin() + at, times.end(), limit) - times.begin();
}

// Finds the first sample after each of a sequence of evenly spaced times.
class WindowEdge {
 public:
  explicit WindowEdge(std::span<const Timestamp> times) : times_(times) {}

  // Samples are usually evenly spaced too, so try the previous distance before searching.
  uint32_t MovePast(Timestamp limit) {
    const size_t guess = at_ + last_move_;
    const bool is_right = guess < times_.size() && times_[guess] > limit &&
                          (last_move_ == 0 || times_[guess - 1] <= limit);
    if (!is_right) last_move_ = FirstAfter(times_, at_, limit) - at_;
    return at_ += last_move_;
  }
  void Skip(size_t samples) { at_ += samples; }

 private:
  const std::span<const Timestamp> times_;
  size_t at_ = 0;
  size_t last_move_ = 0;
};

void ComputeBounds(std::span<const Timestamp> times, const WindowGrid windows,
                   WindowBounds& bounds) {
  bounds.rate_factors.factors.clear();
  bounds.runs = {};
  bounds.spans.resize(windows.ends.count);
  bounds.sliding_first = bounds.sliding_end = 0;
  WindowEdge first(times);
  WindowEdge last(times);
  SampleSpan before = {};
  size_t stretch_first = 0;
  const auto end_stretch = [&](size_t step) {
    if (before.size() != 0 && step - stretch_first > bounds.sliding_end - bounds.sliding_first) {
      bounds.sliding_first = stretch_first;
      bounds.sliding_end = step;
    }
    stretch_first = step;
  };
  for (size_t step = 0; step < windows.ends.count; ++step) {
    const Timestamp end = windows.ends.at(step);
    const SampleSpan span = {first.MovePast(end - windows.width_ms), last.MovePast(end)};
    const bool slides = span.first == before.first + 1 && span.end == before.end + 1;
    if (!slides) end_stretch(step);
    bounds.spans[step] = before = span;
    if (!slides || span.end == times.size()) continue;
    const uint32_t more = CountSlides(
        {&times[span.first], &times[span.end], end - windows.width_ms, end, windows.ends.step_ms},
        std::min(windows.ends.count - step - 1, times.size() - span.end - 1));
    SampleSpan* const next = &bounds.spans[step + 1];
    for (uint32_t i = 0; i < more; ++i) next[i] = {span.first + i + 1, span.end + i + 1};
    first.Skip(more);
    last.Skip(more);
    before = bounds.spans[step += more];
  }
  end_stretch(windows.ends.count);
}

}  // namespace

StepRun WindowBounds::FindRunWith(uint32_t samples) const {
  const auto has_enough = [samples](SampleSpan span) { return span.size() >= samples; };
  const SampleSpan* const first = std::ranges::find_if(spans, has_enough);
  // The windows that slide are all of one size.
  const SampleSpan* from =
      std::find_if_not(first, std::max(first, spans.begin() + sliding_first), has_enough);
  if (from >= spans.begin() + sliding_first && from < spans.begin() + sliding_end &&
      has_enough(*from))
    from = spans.begin() + sliding_end;
  const SampleSpan* const end = std::find_if_not(from, spans.end(), has_enough);
  if (std::any_of(end, spans.end(), has_enough)) return {};
  return {static_cast<size_t>(first - spans.begin()), static_cast<size_t>(end - spans.begin())};
}

absl::StatusOr<WindowBounds*> WindowBoundsCache::Find(const SeriesSamples& samples,
                                                      const WindowGrid& windows) {
  const std::span<const Timestamp> times = samples.times;
  // The usual instant query: its one window has all samples.
  if (windows.ends.count == 1 && !times.empty() &&
      windows.span().Covers({times.front(), times.back()})) {
    uncached_.count = 0;
    uncached_.runs = {};
    uncached_.spans.resize(1);
    uncached_.spans[0] = {0, static_cast<uint32_t>(times.size())};
    uncached_.sliding_first = uncached_.sliding_end = 0;
    uncached_.rate_factors.factors.clear();
    return &uncached_;
  }
  if (times.empty() || samples.times_id == nullptr || samples.times_id != last_->times_id ||
      times.size() != last_->count) {
    MR_ASSIGN(last_, FindByTimes(samples, windows));
  }
  return last_;
}

absl::StatusOr<WindowBounds*> WindowBoundsCache::FindByTimes(const SeriesSamples& samples,
                                                             const WindowGrid& windows) {
  const std::span<const Timestamp> times = samples.times;
  const size_t steps = windows.ends.count;
  // With few steps, searching is quicker than comparing the times.
  constexpr size_t kSamplesPerSearch = 16;
  const bool may_cache = steps > 1 && !times.empty() && times.size() < steps * kSamplesPerSearch;
  const std::span<const Timestamp> key =
      may_cache && samples.times_id == nullptr ? times : times.first(0);
  constexpr size_t kLeastCapacity = 16;  // Of a Buffer.
  const size_t bytes = sizeof(WindowBounds) + key.size_bytes() +
                       std::max(steps, kLeastCapacity) * (sizeof(SampleSpan) + 3 * sizeof(double));
  MR_TRY(memory_.GrowTo(cached_bytes_ + bytes));
  WindowBounds* bounds = &uncached_;
  if (may_cache) {
    const auto are_for_times = [&](const WindowBounds& known) {
      return known.count == times.size() && known.times_id == samples.times_id &&
             std::ranges::equal(key, known.times);
    };
    const size_t hash =
        samples.times_id != nullptr
            ? absl::HashOf(times.size(), samples.times_id)
            : absl::HashOf(times.size(), times.front(), times[times.size() / 2], times.back());
    const auto found = by_hash_.find(hash);
    const bool has_room = cached_bytes_ < kMaxCachedBytes;
    if (found == by_hash_.end()) {
      if (has_room) by_hash_.emplace(hash, nullptr);
      cached_bytes_ += has_room ? kBytesPerCacheEntry : 0;
    } else if (found->second != nullptr) {
      if (are_for_times(*found->second)) return found->second.get();
    } else if (has_room) {
      cached_bytes_ += bytes;
      MR_TRY(memory_.GrowTo(cached_bytes_ + bytes));
      found->second = std::make_unique<WindowBounds>();
      bounds = found->second.get();
    }
    if (are_for_times(uncached_)) {
      if (bounds != &uncached_) std::swap(*bounds, uncached_);
      return bounds;
    }
  }
  bounds->count = may_cache ? times.size() : 0;
  bounds->times.assign(key.begin(), key.end());
  bounds->times_id = samples.times_id;
  ComputeBounds(times, windows, *bounds);
  return bounds;
}

}  // namespace millrace::promql
