#pragma once

// Arithmetic, comparison and set operators.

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

// Whether the operation computes new values, and so drops the metric name.
bool ChangesMetric(const Expr& operation);

// Sets `step` of `out`, which may hold an operand. A comparison that is false erases the step. If
// the operands' types do not fit the operator, it adds an annotation and returns false. With
// `filters_right`, a true comparison gives the right operand.
bool ApplyAtStep(const Expr& operation, StepOperand left, StepOperand right, bool filters_right,
                 StepColumn& out, size_t step, WorkerContext& worker);

// ApplyAtStep() at every step of two columns of floats, if the operator is + - * or /. Returns
// whether it is. `out` may be an operand.
bool ApplyToColumns(Operator op, const double* left, const double* right, std::span<double> out);

// Between a vector and a scalar. `operation` says which is on the left.
absl::StatusOr<VectorPtr> ApplyWithScalar(const Expr& operation, VectorPtr vector,
                                          const ScalarPtr& scalar);

absl::StatusOr<VectorPtr> Negate(VectorPtr input);

// Between two vectors, in vector_matching.cc.
absl::StatusOr<VectorPtr> ApplyBetweenVectors(const Expr& operation, VectorPtr left,
                                              VectorPtr right);

}  // namespace millrace::promql
