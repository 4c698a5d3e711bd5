#pragma once

// The aggregation operators. Each is a GroupState (grouping.h), except limit_ratio.

#include "promql/engine/label_sets.h"
#include "promql/engine/vector_table.h"

namespace millrace::promql {

// The aggregations that make one series per group. `parameter` is null except for quantile.
absl::StatusOr<TablePtr> Aggregate(const Expr& aggregation, const VectorStream& input,
                                   const ScalarPtr& parameter);

// For each group, how many of its series have a sample at each step.
absl::StatusOr<TablePtr> CountByGroup(const VectorStream& input, const LabelFilter& grouping);

// count_values, in count_values.cc.
absl::StatusOr<TablePtr> CountValues(const Expr& aggregation, const VectorStream& input);

// topk, bottomk, limitk and limit_ratio, in ranking.cc.
absl::StatusOr<VectorPtr> ChooseSeries(const Expr& aggregation, VectorPtr input,
                                       const ScalarPtr& parameter);

}  // namespace millrace::promql
