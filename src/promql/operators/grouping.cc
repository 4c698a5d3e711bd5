#include "promql/operators/grouping.h"

#include <deque>

#include <absl/container/flat_hash_map.h>

namespace millrace::promql {
namespace {

struct SeriesGroup {
  std::string key;
  Labels labels;
  bool drops_name;
  std::unique_ptr<GroupState> state;
  MemoryReservation memory;

  absl::Status ReserveMemory() {
    constexpr size_t kOverhead = 704;  // This, its state, their heap blocks, and its slot.
    return memory.GrowTo(kOverhead + 4 * key.size() + state->bytes());
  }
};

class GroupSet {
 public:
  std::deque<SeriesGroup>& groups() { return groups_; }

  SeriesGroup* Find(std::string_view key) const {
    const auto found = by_key_.find(key);
    return found == by_key_.end() ? nullptr : found->second;
  }

  SeriesGroup* Insert(SeriesGroup group) {
    SeriesGroup& added = groups_.emplace_back(std::move(group));
    return by_key_[added.key] = &added;
  }

 private:
  std::deque<SeriesGroup> groups_;
  absl::flat_hash_map<std::string_view, SeriesGroup*> by_key_;
};

class GroupMorsel final : public MorselConsumer {
 public:
  GroupMorsel(GroupSet& merged, const LabelFilter& grouping,
              absl::FunctionRef<std::unique_ptr<GroupState>()> new_state)
      : merged_(merged), grouping_(grouping), new_state_(new_state) {}

  absl::Status Add(size_t index, VectorRow& row, WorkerContext& worker) override {
    grouping_.MakeKey(row.labels, key_);
    if (last_ == nullptr || last_->key != key_) last_ = morsel_.Find(key_);
    if (last_ == nullptr) {
      constexpr size_t kMaxBytesPerStep = 24;  // Of any state that is new.
      MR_TRY(worker.CheckMemoryLeft(kMaxBytesPerStep * row.column.size()));
      last_ = morsel_.Insert({key_, Labels(grouping_.Apply(row.labels)), false, new_state_(),
                              worker.evaluation().NewReservation()});
      MR_TRY(last_->ReserveMemory());
    }
    last_->drops_name |= row.drops_name;
    MR_TRY(worker.CheckMemoryLeft(last_->state->MaxGrowthBy(row.column)));
    MR_TRY(last_->state->Add(index, row, worker));
    return last_->ReserveMemory();
  }

  absl::Status Commit(WorkerContext& worker) override {
    for (SeriesGroup& group : morsel_.groups()) {
      constexpr size_t kWorkOfGroup = 64;
      MR_TRY(worker.Progress(kWorkOfGroup));
      SeriesGroup* const earlier = merged_.Find(group.key);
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
  GroupSet& merged_;
  const LabelFilter& grouping_;
  const absl::FunctionRef<std::unique_ptr<GroupState>()> new_state_;
  GroupSet morsel_;
  SeriesGroup* last_ = nullptr;
  std::string key_;
};

}  // namespace

absl::StatusOr<TablePtr> ReduceGroups(const VectorStream& input, const LabelFilter& grouping,
                                      absl::FunctionRef<std::unique_ptr<GroupState>()> new_state) {
  GroupSet merged;
  MR_TRY(ScanInMorsels(input,
                       [&] { return std::make_unique<GroupMorsel>(merged, grouping, new_state); }));
  auto table = std::make_unique<VectorTable>(input.scope());
  WorkerContext worker(input.scope().evaluation);
  for (SeriesGroup& next : merged.groups()) {
    const SeriesGroup group = std::move(next);
    MR_TRY(worker.Progress(input.steps()));
    MR_TRY(group.state->Finish({group.labels.view(), group.drops_name, *table, worker}));
  }
  return table;
}

}  // namespace millrace::promql
