#include "storage/dedup/counter_splicer.h"

#include <algorithm>
#include <cmath>

#include "storage/dedup/histogram_increase.h"
#include "storage/deltas/histogram_sum.h"

namespace millrace::storage {

bool CounterSplicer::Sample::IsResetAfter(const Sample& before) const {
  if ((before.histogram() == nullptr) != (histogram() == nullptr)) return true;
  if (histogram() == nullptr) return number() < before.number();
  return !Continues(*before.histogram(), *histogram()) &&
         !HistogramIncrease(*before.histogram(), *histogram());
}

bool CounterSplicer::Sample::IsCounterLike(const Sample& other) const {
  if (histogram() == nullptr || other.histogram() == nullptr)
    return histogram() == other.histogram();
  return histogram()->reset_hint != ResetHint::kGauge &&
         other.histogram()->reset_hint != ResetHint::kGauge;
}

void CounterSplicer::Splice(const ReplicaStretch& stretch, SampleColumns& joined) {
  const SampleColumns& replica = *stretch.replica;
  size_t i = stretch.begin;
  if (!replica.is_stale(i)) {
    for (; i < stretch.end && !LeavesAsStored(replica); ++i) {
      Take({&replica, i});
      SampleBatchView shown = replica.BatchAt(i, i + 1);
      const FloatBits value = ToBits(shown_);
      if (shown_histogram_) {
        shown.histograms = {&*shown_histogram_, 1};
      } else if (shift_ != 0 && !std::isnan(FromBits(replica.value(i)))) {
        shown.values = {&value, 1};
      }
      joined.Append(shown);
    }
    if (i < stretch.end) Pass(stretch);
  }
  joined.Append(replica, i, stretch.end);
}

void CounterSplicer::Take(const Sample& sample) {
  const bool switches = last_replica_ != nullptr && last_replica_ != sample.replica;
  if (switches && OwnHistory(sample)[0].time() > last_time_) depends_on_range_ = true;
  if ((switches || is_shifted()) && sample.IsCounterLike(Last())) {
    const Step step = switches ? StepAtSwitch(sample) : StepFromLast(sample);
    sample.histogram() == nullptr ? ShiftFloat(sample, step) : ShiftHistogram(sample, step);
  } else {
    shown_histogram_.reset();
    SetShift(sample.time(), 0, /*hides_reset=*/false);
  }
  last_replica_ = sample.replica;
  last_time_ = sample.time();
  if (shift_ == 0) {
    shown_ = sample.number();
  } else if (sample.histogram() == nullptr && !std::isnan(sample.number())) {
    shown_ = std::max(shown_, sample.number() + shift_);  // Rounding must not cause a decrease.
  }
}

void CounterSplicer::SetShift(Timestamp from, double shift, bool hides_reset) {
  if (hides_reset) shifts_.push_back({from, 0});
  if (std::exchange(shift_, shift) != shift || hides_reset) shifts_.push_back({from, shift});
  depends_on_range_ |= is_shifted() || hides_reset;
}

std::vector<CounterSplicer::Sample> CounterSplicer::OwnHistory(const Sample& sample) const {
  const SampleColumns& replica = *sample.replica;
  std::vector<Sample> history = {sample};
  for (size_t i = sample.index;
       i-- > 0 && history.back().time() > last_time_ && replica.times()[i] >= needed_from();) {
    if (!replica.is_stale(i)) history.push_back({&replica, i});
  }
  std::ranges::reverse(history);
  return history;
}

bool CounterSplicer::HasRisenSince(Timestamp time) const {
  for (Sample later = Last(); later.time() > time;) {
    if (later.index == 0) return false;
    const Sample earlier = {last_replica_, later.index - 1};
    if (earlier.time() < needed_from() || last_replica_->is_stale(earlier.index) ||
        later.IsResetAfter(earlier)) {
      return false;
    }
    later = earlier;
  }
  return true;
}

bool CounterSplicer::ResumesWithReset(Timestamp around) const {
  const SampleColumns& replica = *last_replica_;
  const size_t end = replica.CountUpTo(SaturatingAdd(around, kMaxRunStepMs));
  for (size_t i = Last().index + 1; i < end; ++i) {
    if (!replica.is_stale(i)) return Sample{&replica, i}.IsResetAfter(Last());
  }
  return false;
}

CounterSplicer::Step CounterSplicer::StepFromLast(const Sample& sample) const {
  return {sample.IsResetAfter(Last()) ? Step::kReset : Step::kSameBase, Last(), Last()};
}

CounterSplicer::Step CounterSplicer::StepAtSwitch(const Sample& sample) const {
  const std::vector<Sample> history = OwnHistory(sample);
  Step step = StepFromLast(sample);
  for (size_t i = history.size() - 1; i > 0; --i) {
    if (!history[i].IsResetAfter(history[i - 1])) continue;
    // The old replica may have shown that reset already.
    if (HasRisenSince(history[i - 1].time())) step.kind = Step::kReset;
    return step;
  }
  if (history[0].time() > last_time_) {
    // With no overlap, a fall is a reset only if the old replica sees one too.
    if (step.kind == Step::kSameBase || ResumesWithReset(sample.time())) return step;
    return {Step::kOtherBase, sample, sample};
  }
  if (!Last().IsResetAfter(history[0]) && !history[1].IsResetAfter(Last())) return step;
  return {Step::kOtherBase, history[0], history[1],
          static_cast<double>(ElapsedMs(history[0].time(), last_time_)) /
              static_cast<double>(ElapsedMs(history[0].time(), history[1].time()))};
}

// A counter reset ends the shift, unless the value would then not fall. The series rises by what
// was counted since the reset in either case.
void CounterSplicer::ShiftFloat(const Sample& sample, const Step& step) {
  const bool hides_reset = step.kind == Step::kReset && sample.number() >= shown_;
  double shift = shift_;
  if (step.kind == Step::kReset) {
    shift = hides_reset ? shown_ : 0;
  } else if (step.kind == Step::kOtherBase) {
    const double before = step.before.number();
    shift += Last().number() - (before + (step.after.number() - before) * step.part);
  }
  SetShift(sample.time(), std::isfinite(shift) ? shift : 0, hides_reset);
}

void CounterSplicer::ShiftHistogram(const Sample& sample, const Step& step) {
  if (step.kind == Step::kSameBase && !shown_histogram_) return;
  if (!shown_histogram_) shown_histogram_ = ScaledHistogram(*Last().histogram(), 1);
  Histogram& shown = *shown_histogram_;
  const auto add_increase = [&](const Sample& from, const Sample& to, double share) {
    if (from.time() == to.time()) return true;
    const std::optional<Histogram> increase = HistogramIncrease(*from.histogram(), *to.histogram());
    return increase && AddIncrease(ScaledHistogram(*increase, share), shown);
  };
  bool continues = false;
  if (step.kind == Step::kReset) {
    const Histogram counted = ScaledHistogram(*sample.histogram(), 1);
    continues = HistogramIncrease(shown, counted) && AddIncrease(counted, shown);
  } else {
    continues = step.before.IsCounterLike(sample) && step.after.IsCounterLike(sample) &&
                add_increase(step.before, step.after, 1 - step.part) &&
                add_increase(step.after, sample, 1);
  }
  if (continues && step.kind == Step::kSameBase) return;
  const double shift =
      continues ? ObservationCount(shown) - ObservationCount(*sample.histogram()) : 0;
  if (!continues) shown_histogram_.reset();
  SetShift(sample.time(), shift, continues && step.kind == Step::kReset);
}

}  // namespace millrace::storage
