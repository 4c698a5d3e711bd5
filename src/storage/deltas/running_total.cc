#include "storage/deltas/running_total.h"

#include <algorithm>

#include "storage/deltas/histogram_sum.h"

namespace millrace::storage {
namespace {

// A delta over a longer time counts as one over its last ten minutes.
constexpr int64_t kLongestDeltaMs = 10 * kMinuteMs;
// One without a start follows a delta that is at most this old, and otherwise covers a minute.
constexpr int64_t kLongestUnstatedDeltaMs = 5 * kMinuteMs;
constexpr int64_t kLongestFillMs = 20 * kMinuteMs;

// How far before and after its time a delta may put or prevent a sample, apart from the total.
constexpr int64_t kDeltaReachBackMs = kLongestDeltaMs + kLongestFillMs;
constexpr int64_t kDeltaReachAheadMs = 2 * kLongestDeltaMs + kLongestFillMs;

// Repeats are as far apart as the sender's points. rate() makes up for the edges of its window by
// the mean distance of the samples, so denser repeats would make it too low.
int64_t FillStepMs(int64_t interval_ms) { return std::max(interval_ms, 15 * kSecondMs); }

// A window that is wider than the repeats overshoots by one step, so there must be many.
int64_t FillMs(int64_t interval_ms) {
  constexpr int64_t kRepeats = 20;
  const int64_t step_ms = FillStepMs(interval_ms);
  return std::min(kRepeats, kLongestFillMs / step_ms) * step_ms;
}

// A delta that ends at midnight belongs to the day before.
int64_t DayOfDelta(Timestamp time) { return FloorDivide(SaturatingAdd(time, -1), kDayMs); }

Timestamp FirstDeltaTimeOfDay(Timestamp time) {
  return time < kMinTime + 2 * kDayMs ? kMinTime : DayOfDelta(time) * kDayMs + 1;
}

}  // namespace

TimeRange DeltasNear(TimeRange range, TotalRules rules) {
  return {SaturatingAdd(range.min, rules.fills_idle_time ? -kDeltaReachAheadMs : 0),
          SaturatingAdd(range.max, rules.fills_idle_time ? kDeltaReachBackMs : kLongestDeltaMs)};
}

TimeRange DeltasBehind(TimeRange range, TotalRules rules) {
  const TimeRange near = DeltasNear(range, {.fills_idle_time = true});
  return {rules.restarts_daily ? FirstDeltaTimeOfDay(near.min) : kMinTime, near.max};
}

TimeRange TotalsChangedBy(TimeRange changed) {
  return {
      SaturatingAdd(changed.min, -kDeltaReachBackMs),
      SaturatingAdd(FirstDeltaTimeOfDay(SaturatingAdd(changed.max, kDayMs)), kDeltaReachAheadMs)};
}

void RunningTotal::Reset(bool fills_idle_time) {
  rules_.fills_idle_time = fills_idle_time;
  previous_.reset();
}

void RunningTotal::ClearBatch() {
  times_.clear();
  values_.clear();
  batch_size_ = 0;
}

SampleBatchView RunningTotal::batch() const {
  return {times_, values_, std::span(histograms_).first(times_.size() - values_.size())};
}

void RunningTotal::Emit(Timestamp time, double value, const Histogram* histogram) {
  if (!range_.Contains(time)) return;
  if (histogram == nullptr) {
    values_.push_back(ToBits(value));
  } else {
    if (histograms_.size() == times_.size()) histograms_.emplace_back();
    histograms_[times_.size()] = *histogram;
    batch_size_ += 16 + histogram->positive.counts.size() + histogram->negative.counts.size();
  }
  times_.push_back(time);
  ++batch_size_;
}

// The first repeat is two intervals after the delta, since the next one may be on its way.
void RunningTotal::FillAfterPrevious(Timestamp end) {
  if (!rules_.fills_idle_time || !previous_ || std::exchange(previous_->is_filled, true)) return;
  const int64_t interval_ms = previous_->interval_ms;
  for (int64_t ms = 0; ms < FillMs(interval_ms); ms += FillStepMs(interval_ms)) {
    const Timestamp time = SaturatingAdd(previous_->time, 2 * interval_ms + ms);
    if (time >= end) return;
    Emit(time, total_, previous_->is_histogram ? &histogram_total_ : nullptr);
  }
}

Timestamp RunningTotal::StartOf(Timestamp time, Timestamp sent_start) const {
  if (sent_start != kNoStartTime && sent_start < time)
    return std::max(sent_start, SaturatingAdd(time, -kLongestDeltaMs));
  if (previous_ && previous_->time >= SaturatingAdd(time, -kLongestUnstatedDeltaMs))
    return previous_->time;
  return SaturatingAdd(time, -kMinuteMs);
}

void RunningTotal::AddDelta(Timestamp time, Timestamp sent_start, double value,
                            const Histogram* histogram) {
  const bool is_histogram = histogram != nullptr;
  const Timestamp start = StartOf(time, sent_start);
  const int64_t interval_ms = time - start;
  // Senders read the clock twice, so a start may miss the previous time by a little.
  const bool follows = previous_ && SaturatingAdd(start, -interval_ms / 2) <= previous_->time;
  const bool has_same_type = previous_ && previous_->is_histogram == is_histogram;
  bool continues =
      has_same_type && (!rules_.restarts_daily || DayOfDelta(previous_->time) == DayOfDelta(time));
  Histogram zero;
  if (is_histogram) {
    if (continues) next_histogram_total_ = histogram_total_;
    continues = continues && AddToTotal(*histogram, next_histogram_total_);
    if (!continues) {
      zero = EmptyLike(*histogram);
      next_histogram_total_ = *histogram;
      next_histogram_total_.reset_hint = ResetHint::kUnknown;
    }
    value = ObservationCount(*histogram);
  }
  const double before = continues ? total_ : 0;
  const Histogram* const histogram_before = !is_histogram ? nullptr
                                            : continues   ? &histogram_total_
                                                          : &zero;

  bool is_shown = true;
  if (!follows) {
    const int64_t lead_ms = rules_.fills_idle_time ? FillMs(interval_ms) : 0;
    FillAfterPrevious(SaturatingAdd(start, -lead_ms));
    for (int64_t ms = lead_ms; ms >= 0; ms -= FillStepMs(interval_ms)) {
      const Timestamp filled = SaturatingAdd(start, -ms);
      if (filled > (previous_ ? previous_->time : kMinTime)) Emit(filled, before, histogram_before);
    }
  } else if (!continues && total_ > 0 && value >= total_) {
    // The new total is no lower, so only a zero between the two shows the restart.
    Emit(previous_->time + 1, 0, histogram_before);
    is_shown = previous_->time + 1 < time;
  }

  total_ = before + value;
  if (is_histogram) std::swap(histogram_total_, next_histogram_total_);
  previous_ = {time, interval_ms, is_histogram};
  if (is_shown) Emit(time, total_, is_histogram ? &histogram_total_ : nullptr);
}

SampleBatchView RunningTotal::Add(SampleBatchView& deltas) {
  constexpr size_t kFullBatch = 8192;
  ClearBatch();
  if (previous_ && previous_->is_histogram != deltas.values.empty()) {
    // A batch has one type, so the repeats of the old one go first.
    const Timestamp sent = deltas.start_times.empty() ? kNoStartTime : deltas.start_times[0];
    const Timestamp start = StartOf(deltas.times[0], sent);
    FillAfterPrevious(SaturatingAdd(start, -FillMs(deltas.times[0] - start)));
    if (!times_.empty()) return batch();
  }
  size_t i = 0;
  for (; i < deltas.size() && batch_size_ < kFullBatch; ++i) {
    const Histogram* const histogram = deltas.values.empty() ? &deltas.histograms[i] : nullptr;
    const FloatBits value = histogram != nullptr ? histogram->sum : deltas.values[i];
    if (value == kStaleMarker) continue;
    AddDelta(deltas.times[i], deltas.start_times.empty() ? kNoStartTime : deltas.start_times[i],
             FromBits(value), histogram);
  }
  deltas = deltas.Slice(i, deltas.size() - i);
  return batch();
}

SampleBatchView RunningTotal::Finish() {
  ClearBatch();
  FillAfterPrevious(kMaxTime);
  previous_.reset();
  return batch();
}

}  // namespace millrace::storage
