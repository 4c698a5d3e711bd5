#include "storage/dedup/counter_splicer.h"

#include <algorithm>
#include <cmath>

namespace millrace::storage {

bool CounterSplicer::Sample::IsResetAfter(const Sample& before) const {
  if ((before.histogram() == nullptr) != (histogram() == nullptr)) return true;
  if (histogram() == nullptr) return number() < before.number();
  return !Continues(*before.histogram(), *histogram());
}

void CounterSplicer::Splice(const ReplicaStretch& stretch, SampleColumns& joined) {
  const SampleColumns& replica = *stretch.replica;
  size_t i = stretch.begin;
  if (!replica.is_stale(i)) {
    for (; i < stretch.end && !LeavesAsStored(replica); ++i) {
      const std::optional<FloatBits> value = Take({&replica, i});
      if (!value) continue;
      joined.Append(replica, i, i + 1);
      if (replica.histogram(i) == nullptr) joined.SetLastValue(*value);
    }
    if (i < stretch.end) Pass(stretch);
  }
  joined.Append(replica, i, stretch.end);
}

std::optional<FloatBits> CounterSplicer::Take(const Sample& sample) {
  const bool switches = last_replica_ != nullptr && last_replica_ != sample.replica;
  if (switches && OwnHistory(sample)[0].time() > last_time_) depends_on_range_ = true;
  double shift = 0;
  if (sample.histogram() != nullptr) {
    if (switches && LagsBehind(sample)) {
      depends_on_range_ = true;
      return std::nullopt;
    }
  } else if ((switches || shift_ != 0) && Last().histogram() == nullptr) {
    shift = ShiftFor(sample, switches ? OffsetAtSwitch(sample) : 0);
    depends_on_range_ |= shift != 0;
  }
  if (std::exchange(shift_, shift) != shift) shifts_.push_back({sample.time(), shift});
  last_replica_ = sample.replica;
  last_time_ = sample.time();
  if (shift_ == 0) {
    shown_ = sample.number();
  } else if (!std::isnan(sample.number())) {
    shown_ = std::max(shown_, sample.number() + shift_);  // Rounding must not cause a decrease.
  } else {
    return sample.replica->value(sample.index);
  }
  return ToBits(shown_);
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

bool CounterSplicer::HasReset(std::span<const Sample> samples) {
  const auto resets = [](const Sample& a, const Sample& b) { return b.IsResetAfter(a); };
  return std::ranges::adjacent_find(samples, resets) != samples.end();
}

bool CounterSplicer::LagsBehind(const Sample& sample) const {
  return Last().histogram() != nullptr && sample.IsResetAfter(Last()) &&
         sample.histogram()->reset_hint != ResetHint::kGauge &&
         ElapsedMs(last_time_, sample.time()) < kLongestScrapeIntervalMs &&
         !HasReset(OwnHistory(sample));
}

// What puts the new replica's values on the base of the old one. It is zero if both evidently count
// the same thing. Otherwise the series continues with the new replica's increase since the last
// sample.
double CounterSplicer::OffsetAtSwitch(const Sample& sample) const {
  const std::vector<Sample> history = OwnHistory(sample);
  if (HasReset(history)) return 0;
  const double last = Last().number();
  if (history[0].time() > last_time_) return std::max(0.0, last - sample.number());
  const double before = history[0].number();
  const double after = history[1].number();
  if (before <= last && last <= after) return 0;
  const double part = static_cast<double>(ElapsedMs(history[0].time(), last_time_)) /
                      static_cast<double>(ElapsedMs(history[0].time(), history[1].time()));
  return last - (before + (after - before) * part);
}

// A counter reset ends the shift, unless the value would then not fall. The series rises by what
// was counted since the reset in either case.
double CounterSplicer::ShiftFor(const Sample& sample, double offset) const {
  double shift = shift_ + offset;
  if (offset == 0 && sample.IsResetAfter(Last())) shift = sample.number() < shown_ ? 0 : shown_;
  return std::isfinite(shift) ? shift : 0;
}

}  // namespace millrace::storage
