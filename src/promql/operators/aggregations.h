#pragma once

// The aggregation operators. Each is a GroupState (grouping.h), except limit_ratio.

#include "promql/engine/label_sets.h"
#include "promql/engine/vector_table.h"

namespace millrace::promql {

// The aggregations that make one series per group. `parameter` is null except for quantile.
absl::StatusOr<TablePtr> Aggregate(const Expr& aggregation, const VectorStream& input,
                                   const ScalarPtr& parameter);

// Whether an aggregation must report to RangeDependence where the order of its rows shows. The
// rows of a selector, or of a range function of one, come in the same order in every range.
bool MustReportRowOrder(const Expr& aggregation, const Evaluation& evaluation);

// For each group, how many of its series have a sample at each step.
absl::StatusOr<TablePtr> CountByGroup(const VectorStream& input, const LabelFilter& grouping);

// count_values, in count_values.cc.
absl::StatusOr<TablePtr> CountValues(const Expr& aggregation, const VectorStream& input);

// topk, bottomk, limitk and limit_ratio, in ranking.cc.
absl::StatusOr<VectorPtr> ChooseSeries(const Expr& aggregation, VectorPtr input,
                                       const ScalarPtr& parameter);

}  // namespace millrace::promql
