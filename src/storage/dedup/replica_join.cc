#include "storage/dedup/replica_join.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "storage/lookup.h"

namespace millrace::storage {
namespace {

struct ReplicaSample {
  Timestamp time;
  const SampleColumns* replica;
  size_t index;

  double number() const { return FromBits(replica->value(index)); }
  const Histogram* histogram() const { return replica->histogram(index); }
};
using ReplicaSamples = std::vector<ReplicaSample>;

// The live samples of the replica of `sample`, from its last one at or before `time` up to
// `sample`.
ReplicaSamples OwnHistory(const ReplicaSample& sample, Timestamp time) {
  const SampleColumns& replica = *sample.replica;
  ReplicaSamples history;
  for (size_t i = sample.index + 1; i-- > 0 && (history.empty() || history.back().time > time);) {
    if (!replica.is_stale(i)) history.push_back({replica.times()[i], &replica, i});
  }
  std::ranges::reverse(history);
  return history;
}

bool ShowsReset(const ReplicaSample& before, const ReplicaSample& after) {
  if ((before.histogram() == nullptr) != (after.histogram() == nullptr)) return true;
  if (before.histogram() == nullptr) return after.number() < before.number();
  return !Continues(*before.histogram(), *after.histogram());
}

bool HasReset(const ReplicaSamples& samples) {
  return std::ranges::adjacent_find(samples, ShowsReset) != samples.end();
}

// Takes the live samples of a joined counter in order.
class CounterSplicer {
 public:
  // Whether Take() would change none of this replica's next samples. It then needs only the last.
  bool LeavesAsStored(const SampleColumns& replica) const {
    return !last_ || (last_->replica == &replica && shift_ == 0);
  }

  // The value to show, or nothing to leave the sample out.
  std::optional<FloatBits> Take(const ReplicaSample& sample) {
    const bool switches = last_ && last_->replica != sample.replica;
    if (sample.histogram() != nullptr) {
      if (switches && LagsBehind(sample)) return std::nullopt;
      shift_ = 0;
    } else if (switches && last_->histogram() == nullptr) {
      const double shift = ShiftAfterSwitch(sample);
      shift_ = std::isfinite(shift) ? shift : 0;
    } else if (last_ && ShowsReset(*last_, sample)) {
      shift_ = 0;
    }
    last_ = sample;
    if (shift_ == 0) {
      shown_ = sample.number();
    } else if (!std::isnan(sample.number())) {
      shown_ = std::max(shown_, sample.number() + shift_);  // Rounding must not make it fall.
    } else {
      return sample.replica->value(sample.index);
    }
    return ToBits(shown_);
  }

 private:
  bool LagsBehind(const ReplicaSample& sample) const {
    return last_->histogram() != nullptr && ShowsReset(*last_, sample) &&
           sample.histogram()->reset_hint != ResetHint::kGauge &&
           ElapsedMs(last_->time, sample.time) < kLongestScrapeIntervalMs &&
           !HasReset(OwnHistory(sample, last_->time));
  }

  // Zero if both replicas plainly count the same thing. Otherwise the series goes on by what the
  // new replica has counted since the last sample.
  double ShiftAfterSwitch(const ReplicaSample& sample) const {
    const ReplicaSamples history = OwnHistory(sample, last_->time);
    if (HasReset(history)) return 0;
    if (history[0].time > last_->time) return std::max(0.0, shown_ - sample.number());
    const double before = history[0].number();
    const double after = history[1].number();
    if (before <= shown_ && shown_ <= after) return 0;
    const double part = static_cast<double>(ElapsedMs(history[0].time, last_->time)) /
                        static_cast<double>(ElapsedMs(history[0].time, history[1].time));
    return shown_ - (before + (after - before) * part);
  }

  std::optional<ReplicaSample> last_;
  double shift_ = 0;
  double shown_ = 0;
};

}  // namespace

void JoinStretches(std::span<const ReplicaStretch> stretches, ReplicaValues values,
                   SampleColumns& joined) {
  joined.Clear();
  CounterSplicer splicer;
  for (const ReplicaStretch& stretch : stretches) {
    const SampleColumns& replica = *stretch.replica;
    size_t i = stretch.begin;
    if (values == ReplicaValues::kCounters && !replica.is_stale(i)) {
      for (; i < stretch.end && !splicer.LeavesAsStored(replica); ++i) {
        const std::optional<FloatBits> value = splicer.Take({replica.times()[i], &replica, i});
        if (!value) continue;
        joined.Append(replica, i, i + 1);
        if (replica.histogram(i) == nullptr) joined.SetLastValue(*value);
      }
      if (i < stretch.end) splicer.Take({stretch.last(), &replica, stretch.end - 1});
    }
    joined.Append(replica, i, stretch.end);
  }
}

}  // namespace millrace::storage
