#pragma once

// Two replicas can count from different bases, as with a counter that each computes itself. A
// switch to the lower one would look like a counter reset. So the values after a switch are
// shifted, to continue from the last value shown:
//
//   replica a   100 110 120                 a goes down
//   replica b    10  20  30  40  50
//   as stored   100 110 120  40  50
//   spliced     100 110 120 130 140
//
// Each step is worked out from stored values alone, so it is the same wherever the read began.
// Native histograms continue in the same way, bucket by bucket.

#include <optional>

#include "storage/dedup/replica_choice.h"

namespace millrace::storage {

// Takes the chosen stretches of one series, in time order.
class CounterSplicer {
 public:
  // Appends the stretch to `joined`, with shifted values.
  void Splice(const ReplicaStretch& stretch, SampleColumns& joined);

  // Whether Splice() would change none of this replica's next samples.
  bool LeavesAsStored(const SampleColumns& replica) const {
    return last_replica_ == nullptr || (last_replica_ == &replica && !is_shifted());
  }
  // Passes over live samples that it leaves as stored.
  void Pass(const ReplicaStretch& stretch) { Take({stretch.replica, stretch.end - 1}); }
  // The same for samples that were not read. The next one must be of the same replica.
  void PassUnread() { last_replica_ = nullptr; }

  // Until the next call, the replicas must keep their samples from this time on.
  Timestamp needed_from() const {
    return last_replica_ == nullptr ? kMaxTime : SaturatingAdd(last_time_, -kMaxRunStepMs);
  }
  // Whether a read that starts at another time may show other values. An adjustment lasts, but
  // only in reads that have the switch.
  bool depends_on_range() const { return depends_on_range_; }
  // For a histogram, they are those of its count. See also hidden_resets.h.
  std::span<const CounterShift> shifts() const { return shifts_; }

 private:
  struct Sample {
    const SampleColumns* replica;
    size_t index;

    Timestamp time() const { return replica->times()[index]; }
    double number() const { return FromBits(replica->value(index)); }
    const Histogram* histogram() const { return replica->histogram(index); }
    bool IsResetAfter(const Sample& before) const;
    // Whether both are floats, or both histograms that are no gauges.
    bool IsCounterLike(const Sample& other) const;
  };

  // How a sample follows from Last().
  struct Step {
    enum Kind : uint8_t { kSameBase, kOtherBase, kReset };

    Kind kind;
    // Unless it is a reset: at the time of Last(), the sample's replica had come `part` of the way
    // from `before` to `after`.
    Sample before;
    Sample after;
    double part = 0;
  };

  bool is_shifted() const { return shift_ != 0 || shown_histogram_.has_value(); }
  // Sets what to show for the sample.
  void Take(const Sample& sample);
  Sample Last() const { return {last_replica_, last_replica_->CountBefore(last_time_)}; }
  // The live samples of the replica of `sample`, from its last one at or before Last(), if that is
  // within a step of it, up to `sample`.
  std::vector<Sample> OwnHistory(const Sample& sample) const;
  // Whether the replica of Last() is known to have had no reset from `time` up to that sample.
  bool HasRisenSince(Timestamp time) const;
  // Whether its next sample comes by a step after `around`, and shows a reset.
  bool ResumesWithReset(Timestamp around) const;
  Step StepFromLast(const Sample& sample) const;
  Step StepAtSwitch(const Sample& sample) const;
  void ShiftFloat(const Sample& sample, const Step& step);
  void ShiftHistogram(const Sample& sample, const Step& step);
  void SetShift(Timestamp from, double shift, bool hides_reset);

  const SampleColumns* last_replica_ = nullptr;
  Timestamp last_time_ = 0;
  double shift_ = 0;
  double shown_ = 0;
  std::optional<Histogram> shown_histogram_;  // Only while histograms are shifted.
  std::vector<CounterShift> shifts_;
  bool depends_on_range_ = false;
};

}  // namespace millrace::storage
