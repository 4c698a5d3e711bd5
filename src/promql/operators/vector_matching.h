#pragma once

// Operators between two vectors. Series are matched once, by their labels. What Prometheus checks
// at each step is checked only where several series share a match.

#include "promql/engine/vector_stream.h"

namespace millrace::promql {

absl::StatusOr<VectorPtr> ApplyBetweenVectors(const Expr& operation, VectorPtr left,
                                              VectorPtr right);

}  // namespace millrace::promql
