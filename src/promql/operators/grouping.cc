#include "promql/operators/grouping.h"

#include <deque>

#include <absl/container/flat_hash_map.h>

#include "base/text.h"

namespace millrace::promql {
namespace {

struct GroupKey {
  LabelsView labels;
  size_t hash = 0;

  static GroupKey Of(LabelsView labels) {
    size_t hash = 0;
    for (const LabelView& label : labels)
      hash = absl::HashOf(hash, ToAbsl(label.name), ToAbsl(label.value));
    return {labels, hash};
  }
  bool operator==(const GroupKey& other) const {
    return hash == other.hash && std::ranges::equal(labels, other.labels);
  }
  template <typename Hash>
  friend Hash AbslHashValue(Hash state, const GroupKey& key) {
    return Hash::combine(std::move(state), key.hash);
  }
};

struct SeriesGroup {
  Labels labels;
  size_t hash;
  size_t labels_bytes;
  bool drops_name;
  std::unique_ptr<GroupState> state;
  MemoryReservation memory;
  // While its morsel is read: the group that the rows last moved on to from this one.
  SeriesGroup* successor = nullptr;

  GroupKey key() const { return {labels.view(), hash}; }
  absl::Status ReserveMemory() {
    constexpr size_t kOverhead = 704;  // This, its state, their heap blocks, and its slot.
    return memory.GrowTo(kOverhead + labels_bytes + state->bytes());
  }
};

class GroupSet {
 public:
  std::deque<SeriesGroup>& groups() { return groups_; }
  void swap(GroupSet& other) noexcept {
    groups_.swap(other.groups_);
    by_key_.swap(other.by_key_);
  }

  SeriesGroup* Find(const GroupKey& key) const {
    const auto found = by_key_.find(key);
    return found == by_key_.end() ? nullptr : found->second;
  }

  SeriesGroup* Insert(SeriesGroup group) {
    SeriesGroup& added = groups_.emplace_back(std::move(group));
    return by_key_[added.key()] = &added;
  }

 private:
  std::deque<SeriesGroup> groups_;
  absl::flat_hash_map<GroupKey, SeriesGroup*> by_key_;
};

class GroupMorsel final : public MorselConsumer {
 public:
  GroupMorsel(GroupSet& merged, const LabelFilter& grouping,
              absl::FunctionRef<std::unique_ptr<GroupState>()> new_state)
      : merged_(merged), grouping_(grouping), new_state_(new_state) {}

  absl::Status Add(size_t index, VectorRow& row, WorkerContext& worker) override {
    kept_.clear();
    for (const LabelView& label : row.labels) {
      if (grouping_.Keeps(label.name)) kept_.push_back(label);
    }
    if (!IsGroupOfRow(last_)) {
      // Rows come in label order, so those of each target go through the groups in the same order.
      SeriesGroup* const before = last_;
      if (before != nullptr && IsGroupOfRow(before->successor)) {
        last_ = before->successor;
      } else {
        MR_TRY(MoveToGroup(GroupKey::Of(kept_), row.column.size(), worker));
        if (before != nullptr) before->successor = last_;
      }
    }
    last_->drops_name |= row.drops_name;
    MR_TRY(worker.CheckMemoryLeft(last_->state->MaxGrowthBy(row.column)));
    MR_TRY(last_->state->Add(index, row, worker));
    return last_->ReserveMemory();
  }

  absl::Status Commit(WorkerContext& worker) override {
    if (merged_.groups().empty()) merged_.swap(morsel_);
    for (SeriesGroup& group : morsel_.groups()) {
      constexpr size_t kWorkOfGroup = 64;
      MR_TRY(worker.Progress(kWorkOfGroup));
      SeriesGroup* const earlier = merged_.Find(group.key());
      if (earlier == nullptr) {
        merged_.Insert(std::move(group));
        continue;
      }
      earlier->drops_name |= group.drops_name;
      earlier->state->Merge(*group.state, worker);
      group.state.reset();
      group.memory.Release();
      MR_TRY(earlier->ReserveMemory());
    }
    return absl::OkStatus();
  }

 private:
  bool IsGroupOfRow(const SeriesGroup* group) const {
    // The values are more likely to differ.
    const auto same = [](const LabelView& a, const LabelView& b) {
      return a.value == b.value && a.name == b.name;
    };
    return group != nullptr && std::ranges::equal(kept_, group->labels.view(), same);
  }

  absl::Status MoveToGroup(const GroupKey& key, size_t steps, WorkerContext& worker) {
    last_ = morsel_.Find(key);
    if (last_ != nullptr) return absl::OkStatus();
    constexpr size_t kMaxBytesPerStep = 32;  // Of any state that is new.
    MR_TRY(worker.CheckMemoryLeft(kMaxBytesPerStep * steps));
    last_ = morsel_.Insert({Labels(key.labels), key.hash, LabelsBytes(key.labels), false,
                            new_state_(), worker.evaluation().NewReservation()});
    return last_->ReserveMemory();
  }

  GroupSet& merged_;
  const LabelFilter& grouping_;
  const absl::FunctionRef<std::unique_ptr<GroupState>()> new_state_;
  GroupSet morsel_;
  SeriesGroup* last_ = nullptr;
  std::vector<LabelView> kept_;
};

}  // namespace

absl::StatusOr<TablePtr> ReduceGroups(const VectorStream& input, const LabelFilter& grouping,
                                      absl::FunctionRef<std::unique_ptr<GroupState>()> new_state) {
  GroupSet merged;
  MR_TRY(ScanInMorsels(input,
                       [&] { return std::make_unique<GroupMorsel>(merged, grouping, new_state); }));
  auto table = std::make_unique<VectorTable>(input.scope());
  WorkerContext worker(input.scope().evaluation);
  table->rows().reserve(merged.groups().size());
  for (SeriesGroup& next : merged.groups()) {
    SeriesGroup group = std::move(next);
    MR_TRY(worker.Progress(input.steps()));
    MR_TRY(
        group.state->Finish({group.labels.view(), group.drops_name, *table, worker, group.labels}));
  }
  return table;
}

}  // namespace millrace::promql
