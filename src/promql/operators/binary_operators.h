#pragma once

// Arithmetic and comparison, step by step.

#include <span>

#include "promql/engine/vector_stream.h"

namespace millrace::promql {

// One side of an operation at one step.
struct StepOperand {
  double value;
  const HistogramPtr* histogram = nullptr;  // Null for a float.

  static StepOperand At(const StepColumn& column, size_t step) {
    return {column.values[step], column.histogram(step) ? &column.histograms[step] : nullptr};
  }
};

// Whether the result of the operation is no longer the metric that it started as.
bool ChangesMetric(const Expr& operation);

// Sets `step` of `out`, which may hold an operand; a comparison that fails erases it. Returns
// false, and annotates, if the operands do not suit the operator. With `filters_right`, a
// comparison gives the right operand.
bool ApplyAtStep(const Expr& operation, StepOperand left, StepOperand right, bool filters_right,
                 StepColumn& out, size_t step, WorkerContext& worker);

// ApplyAtStep() at every step of two columns of floats, if the operator is + - * or /. Returns
// whether it is. `out` may be an operand.
bool ApplyToColumns(Operator op, const double* left, const double* right, std::span<double> out);

// Between a vector and a scalar, on the sides that `operation` has them.
absl::StatusOr<VectorPtr> ApplyWithScalar(const Expr& operation, VectorPtr vector,
                                          const ScalarPtr& scalar);

absl::StatusOr<VectorPtr> Negate(VectorPtr input);

// Between two vectors, in vector_matching.cc.
absl::StatusOr<VectorPtr> ApplyBetweenVectors(const Expr& operation, VectorPtr left,
                                              VectorPtr right);

}  // namespace millrace::promql
