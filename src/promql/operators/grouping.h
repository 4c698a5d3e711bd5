#pragma once

// The hash aggregation behind by() and without(). A series looks up its group once, and then adds
// all of its steps to the group's state. Each morsel builds its own groups, which are merged in row
// order. For sum by (job):
//
//   morsel 1   {job="a"} 1, {job="b"} 2   ->  a: 1, b: 2
//   morsel 2   {job="b"} 3                ->  b: 3
//   merged                                    a: 1, b: 5

#include <memory>

#include <absl/functional/function_ref.h>

#include "promql/engine/label_sets.h"
#include "promql/engine/vector_table.h"

namespace millrace::promql {

// Where a finished group puts its series.
struct GroupOutput {
  LabelsView labels;
  bool drops_name;  // Whether any of its rows did.
  VectorTable& table;
  WorkerContext& worker;
  Labels& owned_labels;  // What `labels` shows.

  // For a group that gives one series. It takes the labels, which are invalid afterwards.
  absl::Status Add(StepColumn column) const {
    return table.Add(std::move(owned_labels), drops_name, std::move(column));
  }
};

// The partial aggregate of one group, over one morsel or several consecutive ones.
class GroupState {
 public:
  virtual ~GroupState() = default;
  // `index` is the row's place in the stream.
  virtual absl::Status Add(size_t index, VectorRow& row, WorkerContext& worker) = 0;
  // An estimate of the most that adding `column` can increase bytes().
  virtual size_t MaxGrowthBy(const StepColumn& column) const { return 3 * column.bytes(); }
  // `later` is of the same class, and has the rows that follow this one's.
  virtual void Merge(GroupState& later, WorkerContext& worker) = 0;
  virtual absl::Status Finish(const GroupOutput& out) = 0;
  // Called after each row, so it must be quick.
  virtual size_t bytes() const = 0;
};

// Groups come in the order of their first rows.
absl::StatusOr<TablePtr> ReduceGroups(const VectorStream& input, const LabelFilter& grouping,
                                      absl::FunctionRef<std::unique_ptr<GroupState>()> new_state);

}  // namespace millrace::promql
