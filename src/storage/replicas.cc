#include "storage/replicas.h"

#include <algorithm>

#include "base/sort.h"
#include "storage/derived_hints.h"
#include "storage/lookup.h"
#include "storage/replica_join.h"

namespace millrace {
namespace {

using ReplicaLabels = std::span<const std::string>;

bool IsReplicaLabel(ReplicaLabels replica_labels, std::string_view name) {
  return std::ranges::find(replica_labels, name) != replica_labels.end();
}

// The raw series in the order of their remaining labels.
struct ReplicaGroups {
  struct Member {
    Labels labels;
    size_t raw_index;
  };

  std::span<const Member> operator[](size_t group) const {
    return {members.data() + starts[group], members.data() + starts[group + 1]};
  }

  std::vector<Member> members;
  std::vector<size_t> starts;  // Ends with the count of members.
  MemoryLease lease;
};

absl::StatusOr<ReplicaGroups> GroupReplicas(const SeriesList& raw, ReplicaLabels replica_labels,
                                            const ReadContext& context) {
  constexpr size_t kSeriesBetweenChecks = 1024;
  ReplicaGroups groups = {.lease = MemoryLease(context.memory)};
  MR_TRY(groups.lease.Grow(raw.size() * (sizeof(ReplicaGroups::Member) + sizeof(size_t))));
  groups.members.reserve(raw.size());
  const std::unique_ptr<SeriesCursor> cursor = raw.NewCursor();
  std::vector<LabelView> kept;
  for (size_t i = 0; i < raw.size(); ++i) {
    if (i % kSeriesBetweenChecks == 0) MR_TRY(context.Check());
    MR_TRY(cursor->Seek(i));
    kept.clear();
    size_t bytes = 0;
    for (const LabelView& label : cursor->labels()) {
      if (IsReplicaLabel(replica_labels, label.name)) continue;
      kept.push_back(label);
      bytes += sizeof(label) + label.name.size() + label.value.size();
    }
    MR_TRY(groups.lease.Grow(bytes));
    groups.members.push_back({Labels(kept), i});
  }
  auto& members = groups.members;
  const auto less = [](const ReplicaGroups::Member& a, const ReplicaGroups::Member& b) {
    const std::strong_ordering order = a.labels <=> b.labels;
    return std::is_eq(order) ? a.raw_index < b.raw_index : std::is_lt(order);
  };
  MR_TRY(SortInPieces(std::span(members), less, [&] { return context.Check(); }));
  for (size_t i = 0; i < members.size(); ++i) {
    if (i == 0 || members[i].labels != members[i - 1].labels) groups.starts.push_back(i);
  }
  groups.starts.push_back(members.size());
  return groups;
}

class ReplicaCursor final : public SeriesCursor {
 public:
  ReplicaCursor(const SeriesList& raw, const ReplicaGroups& groups, TimeRange range,
                ReplicaValues values, MemoryBudget* memory)
      : raw_(raw.NewCursor()), groups_(groups), range_(range), values_(values), lease_(memory) {}

  absl::Status Seek(size_t index) override {
    members_ = groups_[index];
    started_ = false;
    return absl::OkStatus();
  }

  LabelsView labels() const override { return members_[0].labels.view(); }

  absl::StatusOr<SampleBatchView> Next() override {
    const bool alone = members_.size() == 1;
    if (!std::exchange(started_, true)) MR_TRY(alone ? raw_->Seek(members_[0].raw_index) : Join());
    while (true) {
      MR_ASSIGN(const SampleBatchView batch, alone ? raw_->Next() : joined_.RunAt(next_));
      next_ += batch.size();
      const SampleBatchView inside = batch.Within(range_);
      if (batch.empty() || !inside.empty()) return inside;
    }
  }

  absl::Status ReadExemplars(std::vector<Exemplar>& out) override {
    // Moving the raw cursor would lose the place of a series that is read straight from it.
    if (members_.size() > 1 || !started_) MR_TRY(raw_->Seek(members_[0].raw_index));
    MR_TRY(raw_->ReadExemplars(out));
    std::vector<Exemplar> more;
    for (const ReplicaGroups::Member& member : members_.subspan(1)) {
      MR_TRY(raw_->Seek(member.raw_index));
      MR_TRY(raw_->ReadExemplars(more));
      out.insert(out.end(), more.begin(), more.end());
    }
    std::erase_if(out, [&](const Exemplar& exemplar) { return !range_.Contains(exemplar.time); });
    std::ranges::sort(out);
    out.erase(std::unique(out.begin(), out.end()), out.end());
    return absl::OkStatus();
  }

 private:
  absl::Status Join() {
    // For the samples as read, the choice among them, and the joined ones.
    constexpr size_t kCopies = 3;
    lease_.Release();
    replicas_.resize(members_.size());
    for (size_t i = 0; i < members_.size(); ++i) {
      replicas_[i].Clear();
      MR_TRY(raw_->Seek(members_[i].raw_index));
      while (true) {
        MR_ASSIGN(const SampleBatchView batch, raw_->Next());
        if (batch.empty()) break;
        MR_TRY(lease_.Grow(kCopies * SampleColumns::BytesFor(batch)));
        replicas_[i].Append(batch);
      }
    }
    JoinReplicas(replicas_, values_, joined_);
    next_ = 0;
    return absl::OkStatus();
  }

  const std::unique_ptr<SeriesCursor> raw_;
  const ReplicaGroups& groups_;
  const TimeRange range_;
  const ReplicaValues values_;
  MemoryLease lease_;

  std::span<const ReplicaGroups::Member> members_;
  bool started_ = false;
  std::vector<SampleColumns> replicas_;
  SampleColumns joined_;
  size_t next_ = 0;
};

class ReplicaList final : public SeriesList {
 public:
  ReplicaList(std::unique_ptr<SeriesList> raw, ReplicaGroups groups, TimeRange range,
              ReplicaValues values, MemoryBudget* memory)
      : raw_(std::move(raw)),
        groups_(std::move(groups)),
        range_(range),
        values_(values),
        memory_(memory) {}

  size_t size() const override { return groups_.starts.size() - 1; }
  std::unique_ptr<SeriesCursor> NewCursor() const override {
    return std::make_unique<ReplicaCursor>(*raw_, groups_, range_, values_, memory_);
  }

 private:
  const std::unique_ptr<SeriesList> raw_;
  const ReplicaGroups groups_;
  const TimeRange range_;
  const ReplicaValues values_;
  MemoryBudget* const memory_;
};

class ReplicaSource final : public Source {
 public:
  ReplicaSource(const Source& raw, ReplicaLabels replica_labels, ReplicaValues values)
      : raw_(raw), replica_labels_(replica_labels), values_(values) {
    if (values == ReplicaValues::kAsStored) {
      counters_ = std::make_unique<ReplicaSource>(raw, replica_labels, ReplicaValues::kCounters);
    }
  }

  // The margin makes the choice of samples the same for every range that holds them.
  absl::StatusOr<std::unique_ptr<SeriesList>> Select(std::span<const Matcher> selector,
                                                     TimeRange range,
                                                     const ReadContext& context) const override {
    MR_ASSIGN(std::unique_ptr<SeriesList> raw, raw_.Select(selector, WithMargin(range), context));
    MR_ASSIGN(ReplicaGroups groups, GroupReplicas(*raw, replica_labels_, context));
    return DeriveHints(std::make_unique<ReplicaList>(
        RestoreResets(std::move(raw)), std::move(groups), range, values_, context.memory));
  }

  absl::StatusOr<std::vector<MetricMetadata>> ReadMetadata() const override {
    return raw_.ReadMetadata();
  }

  absl::StatusOr<std::vector<std::string>> LookUpLabels(const LabelLookup& lookup,
                                                        const ReadContext& context) const override {
    if (IsReplicaLabel(replica_labels_, lookup.values_of)) return std::vector<std::string>();
    if (!lookup.values_of.empty()) return raw_.LookUpLabels(lookup, context);
    MR_ASSIGN(std::vector<std::string> names,
              raw_.LookUpLabels({.selector = lookup.selector, .range = lookup.range}, context));
    std::erase_if(names, [&](const auto& name) { return IsReplicaLabel(replica_labels_, name); });
    names.resize(std::min(names.size(), lookup.limit));
    return names;
  }

  const Source& AsCounters() const override { return counters_ ? *counters_ : *this; }

 private:
  const Source& raw_;
  const ReplicaLabels replica_labels_;
  const ReplicaValues values_;
  std::unique_ptr<const ReplicaSource> counters_;
};

}  // namespace

std::unique_ptr<Source> WithoutReplicas(const Source& source,
                                        std::span<const std::string> replica_labels) {
  return std::make_unique<ReplicaSource>(source, replica_labels, ReplicaValues::kAsStored);
}

}  // namespace millrace
