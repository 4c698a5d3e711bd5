#include "storage/dedup/replica_join.h"

#include <algorithm>

#include "storage/dedup/joined_reader.h"
#include "storage/dedup/replica_labels.h"
#include "storage/dedup/replicas.h"
#include "storage/dedup/series_groups.h"
#include "storage/derived_hints.h"

namespace millrace::storage {
namespace {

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
        reader_(*selection.raw, selection.range, selection.values, selection.memory,
                selection.counter_report) {}

  absl::Status Seek(size_t index) override {
    members_ = selection_.groups[index];
    MR_TRY(first_->Seek(members_[0]));
    RewriteLabels(first_->labels(), selection_.rewrite, labels_);
    reader_.Start(members_, *first_);
    return absl::OkStatus();
  }

  LabelsView labels() const override { return labels_; }

  absl::StatusOr<SampleBatchView> Next() override { return reader_.Next(); }
  void Focus(TimeRange range) override { reader_.Focus(range); }
  absl::StatusOr<TimeRange> Fold(const Folding& folding, TimeRange range, FoldSink sink) override {
    return reader_.Fold(folding, range, sink);
  }

  // If a replica has a sample there, the joined series has one, or one on each side.
  absl::StatusOr<bool> IsKnownToHaveSampleIn(TimeRange range) override {
    return first_->IsKnownToHaveSampleIn(range.Intersect(selection_.range));
  }

  absl::Status ReadExemplars(std::vector<Exemplar>& out) override {
    MR_TRY(first_->ReadExemplars(out));
    std::vector<Exemplar> more;
    for (const size_t member : members_.subspan(1)) {
      if (spare_ == nullptr) spare_ = selection_.raw->NewIterator();
      MR_TRY(spare_->Seek(member));
      MR_TRY(spare_->ReadExemplars(more));
      out.insert(out.end(), more.begin(), more.end());
    }
    std::erase_if(out, [&](const Exemplar& one) { return !selection_.range.Contains(one.time); });
    std::ranges::sort(out);
    out.erase(std::unique(out.begin(), out.end()), out.end());
    return absl::OkStatus();
  }

  std::span<const ReplicaSwitch> replica_switches() const override { return reader_.switches(); }
  std::span<const CounterShift> counter_shifts() const override { return reader_.shifts(); }

 private:
  const ReplicaSelection& selection_;
  // Stays at the first replica, and holds the labels.
  const std::unique_ptr<SeriesIterator> first_;
  std::unique_ptr<SeriesIterator> spare_;  // For the others' exemplars.
  JoinedReader reader_;
  std::span<const size_t> members_;
  std::vector<LabelView> labels_;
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
  bool MayHaveSummaries() const override { return selection_.raw->MayHaveSummaries(); }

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
