#pragma once

// Reduces a stream to its groups. A series finds its group once, and then adds all its steps.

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

  absl::Status Add(StepColumn column) const {
    return table.Add(labels, drops_name, std::move(column));
  }
};

// What one group has seen of one piece of the stream, or of several that follow one another.
class GroupState {
 public:
  virtual ~GroupState() = default;
  // `index` is the row's place in the stream.
  virtual absl::Status Add(size_t index, VectorRow& row, WorkerContext& worker) = 0;
  // About the most by which adding that column may make bytes() grow.
  virtual size_t MaxGrowthBy(const StepColumn& column) const { return 3 * column.bytes(); }
  // `later` is of the same class, and has the rows that follow this one's.
  virtual void Merge(GroupState& later, WorkerContext& worker) = 0;
  virtual absl::Status Finish(const GroupOutput& out) = 0;
  // Is called after each row, so it must be quick.
  virtual size_t bytes() const = 0;
};

// Groups come in the order of their first rows.
absl::StatusOr<TablePtr> ReduceGroups(const VectorStream& input, const LabelFilter& grouping,
                                      absl::FunctionRef<std::unique_ptr<GroupState>()> new_state);

}  // namespace millrace::promql
