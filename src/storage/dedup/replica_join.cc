#include "storage/dedup/replica_join.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "storage/dedup/replica_labels.h"
#include "storage/dedup/replicas.h"
#include "storage/dedup/series_groups.h"
#include "storage/derived_hints.h"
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

// Adjusts the samples of a joined counter, so that a switch of replica does not look like a reset.
// It takes the samples in time order, without stale markers.
class CounterSplicer {
 public:
  // Whether Take() would change none of this replica's next samples. It then needs only the last.
  bool LeavesAsStored(const SampleColumns& replica) const {
    return !last_ || (last_->replica == &replica && shift_ == 0);
  }

  // Whether a read that starts at another time may show other values. An adjustment lasts, but
  // only in reads that have the switch.
  bool depends_on_range() const { return depends_on_range_; }

  // The value to show, or nothing to leave the sample out.
  std::optional<FloatBits> Take(const ReplicaSample& sample) {
    const bool switches = last_ && last_->replica != sample.replica;
    if (switches && !HasRecentHistory(sample)) depends_on_range_ = true;
    if (sample.histogram() != nullptr) {
      if (switches && LagsBehind(sample)) {
        depends_on_range_ = true;
        return std::nullopt;
      }
      shift_ = 0;
    } else if (switches && last_->histogram() == nullptr) {
      const double shift = ShiftAfterSwitch(sample);
      shift_ = std::isfinite(shift) ? shift : 0;
      depends_on_range_ |= shift_ != 0;
    } else if (last_ && ShowsReset(*last_, sample)) {
      shift_ = 0;
    }
    last_ = sample;
    if (shift_ == 0) {
      shown_ = sample.number();
    } else if (!std::isnan(sample.number())) {
      shown_ = std::max(shown_, sample.number() + shift_);  // Rounding must not cause a decrease.
    } else {
      return sample.replica->value(sample.index);
    }
    return ToBits(shown_);
  }

 private:
  // Whether every read that has the last sample also has all of this one's OwnHistory().
  bool HasRecentHistory(const ReplicaSample& sample) const {
    const Timestamp first = OwnHistory(sample, last_->time)[0].time;
    return first <= last_->time && ElapsedMs(first, last_->time) <= kMaxRunStepMs;
  }

  bool LagsBehind(const ReplicaSample& sample) const {
    return last_->histogram() != nullptr && ShowsReset(*last_, sample) &&
           sample.histogram()->reset_hint != ResetHint::kGauge &&
           ElapsedMs(last_->time, sample.time) < kLongestScrapeIntervalMs &&
           !HasReset(OwnHistory(sample, last_->time));
  }

  // The offset to add after a switch. It is zero if both replicas evidently count the same thing.
  // Otherwise the series continues with the new replica's increase since the last sample.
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
  bool depends_on_range_ = false;
};

// Replaces `joined`. Returns CounterSplicer::depends_on_range().
bool JoinStretches(std::span<const ReplicaStretch> stretches, ReplicaValues values,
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
  return splicer.depends_on_range();
}

// What the iterators of one set share.
struct ReplicaSelection {
  std::unique_ptr<SeriesSet> raw;
  LabelRewrite rewrite;
  SeriesGroups groups;
  TimeRange range;
  ReplicaValues values;
  MemoryBudget* memory;
  JoinReport* counter_report;  // Null unless the values are counters.
};

class ReplicaIterator final : public SeriesIterator {
 public:
  explicit ReplicaIterator(const ReplicaSelection& selection)
      : selection_(selection),
        first_(selection.raw->NewIterator()),
        reservation_(selection.memory) {}

  absl::Status Seek(size_t index) override {
    members_ = selection_.groups[index];
    shown_ = nullptr;
    switches_.clear();
    has_begun_ = false;
    MR_TRY(first_->Seek(members_[0]));
    RewriteLabels(first_->labels(), selection_.rewrite, labels_);
    return absl::OkStatus();
  }

  LabelsView labels() const override { return labels_; }

  absl::StatusOr<SampleBatchView> Next() override {
    while (members_.size() == 1) {
      MR_ASSIGN(const SampleBatchView batch, first_->Next());
      const SampleBatchView inside = batch.Within(selection_.range);
      if (batch.empty() || !inside.empty()) return Reported(inside);
    }
    if (shown_ == nullptr) MR_TRY(Join());
    const SampleBatchView batch = shown_->BatchAt(next_, end_);
    next_ += batch.size();
    return Reported(batch);
  }

  // If a replica has a sample there, the joined series has one, or one on each side.
  absl::StatusOr<bool> IsKnownToHaveSampleIn(TimeRange range) override {
    return first_->IsKnownToHaveSampleIn(range.Intersect(selection_.range));
  }

  absl::Status ReadExemplars(std::vector<Exemplar>& out) override {
    MR_TRY(first_->ReadExemplars(out));
    std::vector<Exemplar> more;
    for (const size_t member : members_.subspan(1)) {
      MR_TRY(SeekSpare(member));
      MR_TRY(spare_->ReadExemplars(more));
      out.insert(out.end(), more.begin(), more.end());
    }
    std::erase_if(out, [&](const Exemplar& one) { return !selection_.range.Contains(one.time); });
    std::ranges::sort(out);
    out.erase(std::unique(out.begin(), out.end()), out.end());
    return absl::OkStatus();
  }

  std::span<const ReplicaSwitch> replica_switches() const override { return switches_; }

 private:
  SampleBatchView Reported(const SampleBatchView& batch) {
    JoinReport* const report = selection_.counter_report;
    if (report == nullptr || batch.empty() || std::exchange(has_begun_, true)) return batch;
    const FloatBits first = batch.values.empty() ? batch.histograms[0].sum : batch.values[0];
    if (first == kStaleMarker ||
        ElapsedMs(selection_.range.min, batch.times[0]) > kLongestScrapeIntervalMs) {
      report->has_late_counter = true;
    }
    return batch;
  }

  absl::Status SeekSpare(size_t member) {
    if (spare_ == nullptr) spare_ = selection_.raw->NewIterator();
    return spare_->Seek(member);
  }

  // Adds to `bytes` what the samples take: as read, and once more when joined.
  absl::Status ReadAll(SeriesIterator& iter, SampleColumns& out, size_t& bytes) {
    out.Clear();
    while (true) {
      MR_ASSIGN(const SampleBatchView batch, iter.Next());
      if (batch.empty()) return absl::OkStatus();
      bytes += 2 * SampleColumns::BytesFor(batch);
      MR_TRY(reservation_.GrowTo(bytes));
      out.Append(batch);
    }
  }

  absl::Status Join() {
    const TimeRange range = selection_.range;
    size_t bytes = 0;
    replicas_.resize(members_.size());
    MR_TRY(ReadAll(*first_, replicas_[0], bytes));
    shown_ = replicas_.data();
    if (!SuppliesAll(replicas_[0], range)) {
      for (size_t i = 1; i < members_.size(); ++i) {
        MR_TRY(SeekSpare(members_[i]));
        MR_TRY(ReadAll(*spare_, replicas_[i], bytes));
      }
      ReplicaChoice choice = ChooseSamples(replicas_, range);
      const bool depends_on_range = JoinStretches(choice.stretches, selection_.values, joined_);
      if (depends_on_range && selection_.counter_report != nullptr)
        selection_.counter_report->depends_on_range = true;
      switches_ = std::move(choice.switches);
      shown_ = &joined_;
    }
    next_ = shown_->CountBefore(range.min);
    end_ = shown_->CountUpTo(range.max);
    return absl::OkStatus();
  }

  const ReplicaSelection& selection_;
  // Stays at the first replica, and holds the labels.
  const std::unique_ptr<SeriesIterator> first_;
  std::unique_ptr<SeriesIterator> spare_;  // For the others; made when it is first needed.
  MemoryReservation reservation_;

  std::span<const size_t> members_;
  std::vector<LabelView> labels_;
  std::vector<SampleColumns> replicas_;
  SampleColumns joined_;
  std::vector<ReplicaSwitch> switches_;
  const SampleColumns* shown_ = nullptr;  // Null until the series is joined.
  size_t next_ = 0;
  size_t end_ = 0;
  bool has_begun_ = false;
};

class JoinedSeriesSet final : public SeriesSet {
 public:
  explicit JoinedSeriesSet(ReplicaSelection selection) : selection_(std::move(selection)) {}

  size_t size() const override { return selection_.groups.size(); }
  std::unique_ptr<SeriesIterator> NewIterator() const override {
    return std::make_unique<ReplicaIterator>(selection_);
  }
  bool MayHaveLabel(std::string_view name) const override {
    return selection_.raw->MayHaveLabel(name);
  }

 private:
  const ReplicaSelection selection_;
};

}  // namespace

LabelRewrite ReplicaRewrite(std::span<const std::string> replica_labels) {
  return [replica_labels](const LabelView& label) {
    const bool is_replica = std::ranges::find(replica_labels, label.name) != replica_labels.end();
    return is_replica ? ShardOfReplica(label.value) : label.value;
  };
}

absl::StatusOr<std::unique_ptr<SeriesSet>> JoinReplicas(std::unique_ptr<SeriesSet> raw,
                                                        std::span<const std::string> replica_labels,
                                                        TimeRange range, ReplicaValues values,
                                                        const ReadContext& context,
                                                        JoinReport* report) {
  LabelRewrite rewrite = ReplicaRewrite(replica_labels);
  MR_ASSIGN(SeriesGroups groups, SeriesGroups::Build(*raw, rewrite, context));
  return DeriveHints(std::make_unique<JoinedSeriesSet>(ReplicaSelection{
      RestoreResets(std::move(raw)), std::move(rewrite), std::move(groups), range, values,
      context.memory, values == ReplicaValues::kCounters ? report : nullptr}));
}

}  // namespace millrace::storage
