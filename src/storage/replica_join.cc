#include "storage/replica_join.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "storage/lookup.h"

namespace millrace {
namespace {

// Assumed of a replica that has too few samples to tell. It is Prometheus's default.
constexpr uint64_t kAssumedScrapeIntervalMs = kMinuteMs;

struct ReplicaSample {
  Timestamp time;
  const SampleColumns* replica;
  size_t index;

  double number() const { return FromBits(replica->value(index)); }
  const Histogram* histogram() const { return replica->histogram(index); }
};
using ReplicaSamples = std::vector<ReplicaSample>;

uint64_t Elapsed(Timestamp from, Timestamp to) {
  return static_cast<uint64_t>(to) - static_cast<uint64_t>(from);
}

// The time from sample `i` - 1 to sample `i`, or the largest number if either is missing.
uint64_t SpacingBefore(const ReplicaSamples& samples, size_t i) {
  return i >= 1 && i < samples.size() ? Elapsed(samples[i - 1].time, samples[i].time) : UINT64_MAX;
}

// Whether spare[i], which lies just before chosen[next], stands for a scrape that `chosen` missed.
bool FillsGap(const ReplicaSamples& chosen, size_t next, const ReplicaSamples& spare, size_t i) {
  uint64_t interval = std::min({SpacingBefore(spare, i), SpacingBefore(spare, i + 1),
                                SpacingBefore(chosen, next - 1), SpacingBefore(chosen, next + 1)});
  if (interval > kLongestScrapeIntervalMs) interval = kAssumedScrapeIntervalMs;
  const bool has_before = next > 0;
  const bool has_after = next < chosen.size();
  if (has_before && Elapsed(chosen[next - 1].time, spare[i].time) <= interval / 2) return false;
  if (has_after && Elapsed(spare[i].time, chosen[next].time) <= (interval - 1) / 2) return false;
  if (has_before && has_after) return SpacingBefore(chosen, next) > interval + interval / 2;
  if (has_before) return Elapsed(chosen.back().time, spare.back().time) >= interval;
  return !has_after || Elapsed(spare.front().time, chosen.front().time) >= interval;
}

ReplicaSamples FillGaps(const ReplicaSamples& chosen, const ReplicaSamples& spare) {
  ReplicaSamples filled;
  filled.reserve(std::max(chosen.size(), spare.size()));
  size_t next = 0;
  for (size_t i = 0; i < spare.size(); ++i) {
    while (next < chosen.size() && chosen[next].time <= spare[i].time) {
      filled.push_back(chosen[next++]);
    }
    if (FillsGap(chosen, next, spare, i)) filled.push_back(spare[i]);
  }
  filled.insert(filled.end(), chosen.begin() + static_cast<ptrdiff_t>(next), chosen.end());
  return filled;
}

// How many of the replica's samples are at or before `time`.
size_t CountUpTo(const SampleColumns& replica, Timestamp time) {
  return std::ranges::upper_bound(replica.times(), time) - replica.times().begin();
}

// Whether the replica had the series at `time`, and had not missed two scrapes.
bool IsScrapingAt(const SampleColumns& replica, Timestamp time) {
  const size_t count = CountUpTo(replica, time);
  if (count == 0 || replica.is_stale(count - 1)) return false;
  const std::span<const Timestamp> times = replica.times();
  uint64_t interval = count > 1 ? Elapsed(times[count - 2], times[count - 1]) : UINT64_MAX;
  if (interval > kLongestScrapeIntervalMs) interval = kAssumedScrapeIntervalMs;
  return Elapsed(times[count - 1], time) <= 2 * interval;
}

ReplicaSamples ChooseSamples(std::span<const SampleColumns> replicas) {
  ReplicaSamples chosen;
  ReplicaSamples markers;
  for (const SampleColumns& replica : replicas) {
    ReplicaSamples live;
    live.reserve(replica.size());
    for (size_t i = 0; i < replica.size(); ++i) {
      (replica.is_stale(i) ? markers : live).push_back({replica.times()[i], &replica, i});
    }
    chosen = chosen.empty() ? std::move(live) : FillGaps(chosen, live);
  }
  std::erase_if(markers, [&](const ReplicaSample& marker) {
    return std::ranges::any_of(replicas,
                               [&](const auto& r) { return IsScrapingAt(r, marker.time); });
  });
  if (markers.empty()) return chosen;
  chosen.insert(chosen.end(), markers.begin(), markers.end());
  std::ranges::stable_sort(chosen, {}, &ReplicaSample::time);
  const auto same_time = [](const auto& a, const auto& b) { return a.time == b.time; };
  chosen.erase(std::unique(chosen.begin(), chosen.end(), same_time), chosen.end());
  return chosen;
}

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
           Elapsed(last_->time, sample.time) < kLongestScrapeIntervalMs &&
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
    const double part = static_cast<double>(Elapsed(history[0].time, last_->time)) /
                        static_cast<double>(Elapsed(history[0].time, history[1].time));
    return shown_ - (before + (after - before) * part);
  }

  std::optional<ReplicaSample> last_;
  double shift_ = 0;
  double shown_ = 0;
};

}  // namespace

size_t SampleColumns::BytesFor(const SampleBatchView& batch) {
  size_t bytes = batch.size() * (2 * sizeof(Timestamp) + sizeof(FloatBits));
  for (const Histogram& h : batch.histograms) {
    bytes += sizeof(h) +
             sizeof(HistogramCount) *
                 (h.positive.counts.size() + h.negative.counts.size() + h.custom_bounds.size());
  }
  return bytes;
}

void SampleColumns::Clear() {
  times_.clear();
  start_times_.clear();
  values_.clear();
  is_histogram_.clear();
  histograms_.clear();
  has_start_times_ = false;
}

void SampleColumns::Append(const SampleBatchView& batch) {
  times_.insert(times_.end(), batch.times.begin(), batch.times.end());
  start_times_.insert(start_times_.end(), batch.start_times.begin(), batch.start_times.end());
  start_times_.resize(size(), kNoStartTime);
  has_start_times_ = has_start_times_ || !batch.start_times.empty();
  values_.insert(values_.end(), batch.values.begin(), batch.values.end());
  is_histogram_.resize(size(), batch.values.empty() ? 1 : 0);
  for (const Histogram& histogram : batch.histograms) {
    values_.push_back(histograms_.size());
    histograms_.push_back(histogram);
  }
}

void SampleColumns::Append(const SampleColumns& from, size_t i, FloatBits value) {
  times_.push_back(from.times_[i]);
  start_times_.push_back(from.start_times_[i]);
  has_start_times_ = has_start_times_ || from.start_times_[i] != kNoStartTime;
  is_histogram_.push_back(from.is_histogram_[i]);
  const Histogram* histogram = from.histogram(i);
  values_.push_back(histogram != nullptr ? histograms_.size() : value);
  if (histogram != nullptr) histograms_.push_back(*histogram);
}

SampleBatchView SampleColumns::RunAt(size_t first) const {
  if (first >= size()) return {};
  size_t count = 1;
  while (first + count < size() && is_histogram_[first + count] == is_histogram_[first]) ++count;
  SampleBatchView run = {.times = times().subspan(first, count)};
  if (has_start_times_) run.start_times = std::span(start_times_).subspan(first, count);
  if (is_histogram_[first] != 0) {
    run.histograms = std::span(histograms_).subspan(values_[first], count);
  } else {
    run.values = std::span(values_).subspan(first, count);
  }
  return run;
}

void JoinReplicas(std::span<const SampleColumns> replicas, ReplicaValues values,
                  SampleColumns& joined) {
  joined.Clear();
  CounterSplicer splicer;
  for (const ReplicaSample& sample : ChooseSamples(replicas)) {
    const SampleColumns& replica = *sample.replica;
    const bool as_stored = values == ReplicaValues::kAsStored || replica.is_stale(sample.index);
    const std::optional<FloatBits> value =
        as_stored ? replica.value(sample.index) : splicer.Take(sample);
    if (value) joined.Append(replica, sample.index, *value);
  }
}

}  // namespace millrace
