#include "block/summary/summarizer.h"

#include <algorithm>
#include <cmath>

#include "base/buffer_steps.h"
#include "base/bytes.h"
#include "block/summary/summary_group.h"
#include "model/compensated_sum.h"

namespace millrace::block {
namespace {

// A shorter series is a chunk or two, which are as quick to decode as summaries.
constexpr uint64_t kMinSummarizedSamples = 512;
constexpr int64_t kMinSummarizedMs = 4 * kHourMs;
// By level: the fewest samples that a summary must stand for, on average.
constexpr std::array<uint64_t, 2> kMinSamplesPerSummary = {24, 48};
// For the days of floats that are too sparse for hours. Such samples take about a byte each, and a
// summary a dozen.
constexpr uint64_t kMinSamplesPerSparseDay = 192;
constexpr size_t kMinDaySummaries = 2;
constexpr size_t kMaxHeldFloats = 1 << 16;
// With more in an hour, its summary is not divided, and says that it is uneven or does not rise.
constexpr size_t kMaxGapsInHour = 4;
constexpr size_t kMaxResetsInHour = 2;
constexpr uint64_t kMaxIntervalMs = 10 * kMinuteMs;
// No sum of fewer than 2^60 such values overflows.
constexpr double kMaxSummedValue = 0x1p900;

uint64_t StepBetween(Timestamp before, Timestamp after) { return WrappingSub(after, before); }

// Whole seconds where those fit, so that every block finds the same interval for a series.
int64_t RoundedInterval(uint64_t step_ms) {
  if (step_ms > kMaxIntervalMs) return 0;
  const uint64_t seconds = (step_ms + kSecondMs / 2) / kSecondMs * kSecondMs;
  return static_cast<int64_t>(storage::FitsInterval(step_ms, seconds) ? seconds : step_ms);
}

size_t CountMisfits(std::span<const Timestamp> times, int64_t interval_ms) {
  size_t misfits = 0;
  for (size_t i = 1; i < times.size(); ++i)
    misfits += !storage::FitsInterval(StepBetween(times[i - 1], times[i]), interval_ms);
  return misfits;
}

// The median of three steps. There are at least two times.
uint64_t TypicalStep(std::span<const Timestamp> times) {
  const auto step = [&](size_t quarter) {
    const size_t at = (times.size() - 1) * quarter / 4;
    return StepBetween(times[at], times[at + 1]);
  };
  return std::clamp(step(2), std::min(step(1), step(3)), std::max(step(1), step(3)));
}

// Any decrease is a reset to PromQL. This one is not the everyday movement of a gauge.
bool LooksLikeRestart(double before, double after) { return after < before && after < before / 2; }

// Whether a sample's start time rules out a reset since the sample before.
bool KeepsStartTime(Timestamp start_before, Timestamp time_before, Timestamp start) {
  return start == start_before && (start == kNoStartTime || start <= time_before);
}

void SetSum(CompensatedSum sum, Summary& summary) {
  sum.Normalize();
  const bool holds = (summary.flags & Summary::kSummed) != 0 && CanStoreError(sum.sum, sum.error);
  if (!holds) summary.flags &= ~Summary::kSummed;
  summary.sum = holds ? sum.sum : 0;
  summary.error = holds ? sum.error : 0;
}

// Sets all that depends on the values. Of equal extremes the first counts, since -0 equals 0.
void DescribeValues(std::span<const FloatBits> values, Summary& summary) {
  summary.first = values.front();
  summary.last = summary.tail = values.back();
  double before = summary.min = summary.max = FromBits(values[0]);
  bool rises = true;
  bool has_nan = false;
  CompensatedSum sum;
  for (const FloatBits bits : values) {
    const double value = FromBits(bits);
    rises &= value >= before;
    has_nan |= value != value;
    summary.min = value < summary.min ? value : summary.min;
    summary.max = value > summary.max ? value : summary.max;
    sum.Add(value);
    before = value;
  }
  if (has_nan) {
    summary.flags = values[0] == kStaleMarker ? Summary::kStale : 0;
    summary.min = summary.max = 0;
    return;
  }
  summary.flags = Summary::kOrdered | (rises ? Summary::kRises : 0) |
                  (summary.min == summary.max ? Summary::kConstant : 0) |
                  (std::max(-summary.min, summary.max) < kMaxSummedValue ? Summary::kSummed : 0);
  SetSum(sum, summary);
}

bool BelongsToDay(const Summary& day, const Summary& hour) {
  if (!hour.is_attached || hour.times.max > BucketEnd(day.times.max, kDayMs)) return false;
  if (hour.interval_ms != day.interval_ms ||
      (day.interval_ms != 0 &&
       !storage::FitsInterval(StepBetween(day.times.max, hour.times.min), day.interval_ms))) {
    return false;
  }
  const bool both_rise = (day.flags & hour.flags & Summary::kRises) != 0;
  return hour.type != SummaryType::kFloats || !both_rise ||
         !LooksLikeRestart(FromBits(day.last), FromBits(hour.first));
}

void MergeInto(Summary& day, const Summary& hour) {
  const bool continues = (hour.flags & Summary::kContinues) != 0;
  day.flags &= hour.flags | Summary::kContinues;
  if (!continues) day.flags &= ~Summary::kRises;
  if (hour.min != day.min) day.flags &= ~Summary::kConstant;
  day.last_step_ms =
      hour.count > 1 ? hour.last_step_ms : WrappingSub(hour.times.max, day.times.max);
  day.times.max = hour.times.max;
  day.count += hour.count;
  day.tail_count = hour.tail_count;
  day.tail_ms = hour.tail_ms;
  if (hour.type == SummaryType::kFloats) {
    day.tail = hour.tail;
    day.last = hour.last;
  }
  day.min = std::min(day.min, hour.min);
  day.max = std::max(day.max, hour.max);
  CompensatedSum sum = {day.sum, day.error + hour.error};
  sum.Add(hour.sum);
  SetSum(sum, day);
}

}  // namespace

void Summarizer::StartSeries() {
  is_finished_ = has_given_up_ = false;
  samples_ = splits_ = 0;
  interval_ms_ = 0;
  times_seen_ = TimeRange::Empty();
  for (SummaryRows& level : levels_) level.Clear();
  times_.clear();
  values_.clear();
  start_times_.clear();
}

bool Summarizer::IsLong() const {
  return samples_ >= kMinSummarizedSamples &&
         StepBetween(times_seen_.min, times_seen_.max) >= kMinSummarizedMs;
}

void Summarizer::Add(const storage::SampleBatchView& samples) {
  if (is_finished_) StartSeries();
  samples_ += samples.size();
  if (has_given_up_ || samples.empty()) return;
  times_seen_.Extend({samples.times.front(), samples.times.back()});
  if (!samples.values.empty()) return AddFloats(samples);
  TakeHeldFloats(/*all=*/true);
  for (size_t i = 0; i < samples.size() && !has_given_up_; ++i) {
    AddHistogram(samples.times[i], samples.histograms[i],
                 samples.start_times.empty() ? kNoStartTime : samples.start_times[i]);
  }
}

void Summarizer::AddFloats(const storage::SampleBatchView& samples) {
  if (!samples.start_times.empty()) {
    start_times_.resize(times_.size(), kNoStartTime);
    start_times_.append(samples.start_times);
  }
  times_.append(samples.times);
  values_.append(samples.values);
  if (!start_times_.empty()) start_times_.resize(times_.size(), kNoStartTime);
  // Nothing is done for a series until it is known to be long enough.
  if (IsLong()) TakeHeldFloats(/*all=*/false);
  if (times_.size() >= kMaxHeldFloats) TakeHeldFloats(/*all=*/true);
}

void Summarizer::TakeHeldFloats(bool all) {
  const storage::SampleBatchView held = {times_, values_, {}, start_times_};
  size_t taken = 0;
  while (taken < held.size() && !has_given_up_) {
    const Timestamp hour_end = BucketEnd(times_[taken], kHourMs);
    if (!all && times_.back() <= hour_end) break;
    const size_t end = std::upper_bound(&times_[taken], times_.end(), hour_end) - times_.begin();
    TakeHour(held.Slice(taken, end - taken));
    taken = end;
  }
  if (has_given_up_) taken = held.size();
  DropFirst(times_, taken);
  DropFirst(values_, taken);
  DropFirst(start_times_, taken);
}

// Divides the hour at stale markers and at changes of the start time.
void Summarizer::TakeHour(const storage::SampleBatchView& hour) {
  const std::span<const Timestamp> starts = hour.start_times;
  for (size_t begin = 0, end = 0; begin < hour.size() && !has_given_up_; begin = end) {
    end = std::find(&hour.values[begin], hour.values.data() + hour.size(), kStaleMarker) -
          hour.values.data();
    end = std::max(end, begin + 1);
    for (size_t i = begin + 1; i < end && !starts.empty(); ++i) {
      if (!KeepsStartTime(starts[i - 1], hour.times[i - 1], starts[i])) end = i;
    }
    TakePiece({hour.times.subspan(begin, end - begin), hour.values.subspan(begin, end - begin)},
              starts.empty() ? kNoStartTime : starts[begin]);
  }
}

// Divides the piece at gaps and at restarts, if it has only a few.
void Summarizer::TakePiece(Piece piece, Timestamp start_time) {
  const auto [times, values] = piece;
  const size_t max_gaps = std::min(kMaxGapsInHour, times.size() / 8);
  size_t gaps = CountMisfits(times, interval_ms_);
  if (gaps > max_gaps) {
    interval_ms_ = RoundedInterval(TypicalStep(times));
    gaps = CountMisfits(times, interval_ms_);
  }
  const int64_t interval_ms = gaps > max_gaps ? 0 : interval_ms_;
  size_t resets = 0;
  for (size_t i = 1; i < values.size(); ++i)
    resets += FromBits(values[i]) < FromBits(values[i - 1]);
  const bool splits_gaps = gaps > 0 && gaps <= max_gaps;
  const bool splits_resets = resets > 0 && resets <= kMaxResetsInHour;
  size_t begin = 0;
  for (size_t i = 1; (splits_gaps || splits_resets) && i < times.size(); ++i) {
    if ((splits_gaps && !storage::FitsInterval(StepBetween(times[i - 1], times[i]), interval_ms)) ||
        (splits_resets && LooksLikeRestart(FromBits(values[i - 1]), FromBits(values[i])))) {
      AddFloatSummary({times.subspan(begin, i - begin), values.subspan(begin, i - begin)},
                      start_time, interval_ms);
      begin = i;
    }
  }
  AddFloatSummary({times.subspan(begin), values.subspan(begin)}, start_time, interval_ms);
}

void Summarizer::AddFloatSummary(Piece piece, Timestamp start_time, int64_t interval_ms) {
  const auto [times, values] = piece;
  Summary summary = {.times = {times.front(), times.back()},
                     .count = std::ssize(times),
                     .interval_ms = values[0] == kStaleMarker ? 0 : interval_ms,
                     .start_time = start_time};
  DescribeValues(values, summary);
  if (times.size() > 1) summary.last_step_ms = times.back() - times[times.size() - 2];
  const size_t tail = std::ranges::upper_bound(times, TailStart(times.back())) - times.begin();
  // A rate of anything but a counter is too rare to spend space on.
  if ((summary.flags & Summary::kRises) != 0 && tail > 0 && tail + 1 < times.size()) {
    summary.tail_count = static_cast<int64_t>(times.size() - tail);
    summary.tail_ms = times.back() - times[tail];
    summary.tail = values[tail];
  }
  if (hours().total() > 0) {
    const Summary& before = hours().held().back();
    summary.is_attached = before.type == SummaryType::kFloats &&
                          ((before.flags | summary.flags) & Summary::kStale) == 0 &&
                          KeepsStartTime(before.start_time, before.times.max, start_time);
    if (summary.is_attached && FromBits(summary.first) >= FromBits(before.last))
      summary.flags |= Summary::kContinues;
  }
  AppendHour(summary);
}

// A summary of histograms always rises: anything else begins a new one.
void Summarizer::AddHistogram(Timestamp time, const Histogram& histogram, Timestamp start_time) {
  Summary* const open = hours().total() == 0 ? nullptr : &hours().held().back();
  const bool continues = open != nullptr && open->type != SummaryType::kFloats &&
                         !histogram.is_stale() &&
                         KeepsStartTime(open->start_time, open->times.max, start_time) &&
                         Continues(hours().histogram(open->last), histogram);
  const uint64_t step = continues ? StepBetween(open->times.max, time) : 0;
  if (continues && time <= BucketEnd(open->times.max, kHourMs)) {
    if (open->count == 1 && !storage::FitsInterval(step, interval_ms_))
      open->interval_ms = interval_ms_ = RoundedInterval(step);
    const bool is_gap = !storage::FitsInterval(step, open->interval_ms);
    // A gap after a good number of even steps is worth a new summary.
    constexpr int64_t kStepsBeforeGap = 8;
    if (!is_gap || open->interval_ms == 0 || open->count <= kStepsBeforeGap) {
      if (is_gap) open->interval_ms = 0;
      if (open->tail_count > 0) {
        ++open->tail_count;
        open->tail_ms += static_cast<int64_t>(step);
      } else if (open->times.max <= TailStart(time) && time > TailStart(time)) {
        open->tail_count = 1;
        hours().histogram(open->tail) = histogram;
      }
      ++open->count;
      open->last_step_ms = static_cast<int64_t>(step);
      open->times.max = time;
      hours().histogram(open->last) = histogram;
      return;
    }
  }
  AppendHour(
      {.times = {time, time},
       .flags = static_cast<uint8_t>((histogram.is_stale() ? Summary::kStale : Summary::kRises) |
                                     (continues ? Summary::kContinues : 0)),
       .type = histogram.is_float ? SummaryType::kFloatHistograms : SummaryType::kHistograms,
       .is_attached = continues,
       .interval_ms = histogram.is_stale() ? 0 : interval_ms_,
       .start_time = start_time},
      &histogram);
}

void Summarizer::AppendHour(const Summary& summary, const Histogram* sample) {
  const uint64_t total = hours().total();
  splits_ += total > 0 && summary.times.min <= BucketEnd(hours().held().back().times.max, kHourMs);
  // Such as deltas or gauge histograms, which would take a summary for each sample.
  has_given_up_ |= splits_ > 64 + 8 * (total - splits_);
  if (hours().is_full()) {
    AddToDays();
    hours().Encode();
  }
  hours().Append(summary, sample);
}

void Summarizer::AddToDays() {
  for (Summary& hour : hours().held()) {
    if (hour.tail_count == 1) hour.tail_count = 0;
    const bool has_floats = hour.type == SummaryType::kFloats;
    if (days().total() > 0 && BelongsToDay(days().held().back(), hour)) {
      MergeInto(days().held().back(), hour);
    } else {
      if (days().is_full()) days().Encode();
      days().Append(hour, has_floats ? nullptr : &hours().histogram(hour.first));
    }
    if (has_floats) continue;
    const Summary& day = days().held().back();
    days().histogram(day.tail) = hours().histogram(hour.tail);
    days().histogram(day.last) = hours().histogram(hour.last);
  }
}

void Summarizer::EndSeries() {
  if (is_finished_) StartSeries();
  is_finished_ = true;
  if (IsLong()) TakeHeldFloats(/*all=*/true);
  if (has_given_up_ || !IsLong()) {
    for (SummaryRows& level : levels_) level.Clear();
    return;
  }
  AddToDays();
  for (const SummaryLevel level : kSummaryLevels) {
    const size_t total = levels_[level].total();
    const bool is_sparse = level == kDays && hours().total() == 0 && total > 0 &&
                           days().held().back().type == SummaryType::kFloats;
    if (total * (is_sparse ? kMinSamplesPerSparseDay : kMinSamplesPerSummary[level]) > samples_ ||
        (level == kDays && hours().total() > 0 && total <= kMinDaySummaries)) {
      levels_[level].Clear();
    }
    levels_[level].Encode();
  }
}

size_t Summarizer::memory_bytes() const {
  return (times_.capacity() + values_.capacity() + start_times_.capacity()) * sizeof(int64_t) +
         levels_[kHours].memory_bytes() + levels_[kDays].memory_bytes();
}

}  // namespace millrace::block
