#pragma once

// The aggregations that choose among a group's series: topk, bottomk, limitk and limit_ratio.

#include "promql/engine/vector_stream.h"

namespace millrace::promql {

absl::StatusOr<VectorPtr> ChooseSeries(const Expr& aggregation, VectorPtr input,
                                       const ScalarPtr& parameter);

}  // namespace millrace::promql
