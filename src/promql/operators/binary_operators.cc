#include "promql/operators/binary_operators.h"

#include <algorithm>
#include <functional>

#include "base/text.h"
#include "promql/engine/column_kernels.h"
#include "promql/engine/vector_table.h"
#include "promql/histogram/histogram_estimates.h"

namespace millrace::promql {
namespace {

bool SuitsOperands(Operator op, bool left_is_histogram, bool right_is_histogram) {
  using enum Operator;
  if (!left_is_histogram) return right_is_histogram ? op == kMul : !IsTrim(op);
  if (!right_is_histogram) return op == kMul || op == kDiv || IsTrim(op);
  return op == kAdd || op == kSub || op == kEqual || op == kNotEqual;
}

HistogramPtr ApplyFloatToHistogram(Operator op, FloatHistogram histogram, double value) {
  if (IsTrim(op)) {
    TrimHistogram(histogram, value, op == Operator::kTrimUpper);
  } else {
    (op == Operator::kMul ? MultiplyHistogram : DivideHistogram)(histogram, value);
    DropEmptyBuckets(histogram);
  }
  return Share(std::move(histogram));
}

// Null if there is no result.
HistogramPtr AddOrSubtract(const Expr& operation, FloatHistogram left, const FloatHistogram& right,
                           Annotations& annotations) {
  const bool adds = operation.op == Operator::kAdd;
  const CombineOutcome outcome = adds ? AddHistogram(left, right) : SubtractHistogram(left, right);
  const std::string_view noun = adds ? "addition" : "subtraction";
  if (outcome.incompatible) {
    annotations.Add(Annotation::kIncompatibleLayout, operation.position, NameOf(operation.op));
    return nullptr;
  }
  if (outcome.resets_conflict) {
    annotations.Add(Annotation::kConflictingResets, operation.position, noun);
    return nullptr;
  }
  annotations.Report(outcome, noun, {}, operation.position);
  if (!adds) left.reset_hint = ResetHint::kGauge;
  DropEmptyBuckets(left);
  return Share(std::move(left));
}

// At least one operand is a histogram, or the operator is a trim.
bool ApplyWithHistograms(const Expr& operation, StepOperand left, StepOperand right,
                         StepColumn& out, size_t step, Annotations& annotations) {
  const Operator op = operation.op;
  if (!SuitsOperands(op, left.histogram != nullptr, right.histogram != nullptr)) {
    const auto type = [](StepOperand side) { return side.histogram ? "histogram" : "float"; };
    annotations.Add(Annotation::kIncompatibleTypes, operation.position,
                    Cat("\"", NameOf(op), "\": ", type(left), " ", NameOf(op), " ", type(right)));
    out.Erase(step);
    return false;
  }
  if (IsComparison(op)) {
    const bool holds =
        SameHistogram(**left.histogram, **right.histogram) == (op == Operator::kEqual);
    out.SetHistogram(step, holds && !operation.returns_bool ? *left.histogram : nullptr);
    if (operation.returns_bool) out.values[step] = holds;
    return true;
  }
  if (left.histogram == nullptr) std::swap(left, right);
  out.SetHistogram(
      step, right.histogram == nullptr
                ? ApplyFloatToHistogram(op, **left.histogram, right.value)
                : AddOrSubtract(operation, **left.histogram, **right.histogram, annotations));
  return out.has(step);
}

}  // namespace

bool ChangesMetric(const Expr& operation) {
  return operation.returns_bool || operation.op <= Operator::kAtan2;
}

bool ApplyAtStep(const Expr& operation, StepOperand left, StepOperand right, bool filters_right,
                 StepColumn& out, size_t step, WorkerContext& worker) {
  if (left.histogram != nullptr || right.histogram != nullptr || IsTrim(operation.op)) {
    return ApplyWithHistograms(operation, left, right, out, step, worker.annotations());
  }
  const double result = ApplyOperator(operation.op, left.value, right.value);
  const bool filters = IsComparison(operation.op) && !operation.returns_bool;
  out.values[step] = !filters        ? result
                     : result == 0   ? kAbsent
                     : filters_right ? right.value
                                     : left.value;
  return true;
}

bool ApplyToColumns(Operator op, const double* left, const double* right, std::span<double> out) {
  const auto apply = [&](auto arithmetic) {
    // In runs of steps that have both floats, whose loop is vectorized.
    size_t left_end = 0;
    size_t right_end = 0;
    for (size_t i = 0; i < out.size();) {
      if (!IsPresent(left[i]) || !IsPresent(right[i])) {
        out[i++] = kAbsent;
        continue;
      }
      if (left_end <= i) left_end = NextAbsent({left, out.size()}, i);
      if (right_end <= i) right_end = NextAbsent({right, out.size()}, i);
      for (const size_t end = std::min(left_end, right_end); i < end; ++i)
        out[i] = arithmetic(left[i], right[i]);
    }
    return true;
  };
  switch (op) {
    case Operator::kAdd:
      return apply(std::plus());
    case Operator::kSub:
      return apply(std::minus());
    case Operator::kMul:
      return apply(std::multiplies());
    case Operator::kDiv:
      return apply(std::divides());
    default:
      return false;
  }
}

absl::StatusOr<VectorPtr> ApplyWithScalar(const Expr& operation, VectorPtr vector,
                                          const ScalarPtr& scalar) {
  const bool scalar_is_left = operation.operands[0]->type == ValueType::kScalar;
  VectorPtr result = MapRows(std::move(vector), [&operation, scalar, scalar_is_left](
                                                    VectorRow& row, WorkerContext& worker) {
    const double* const floats = row.column.values.data();
    const double* const scalars = scalar->values.data();
    if (row.column.histograms.empty() &&
        ApplyToColumns(operation.op, scalar_is_left ? scalars : floats,
                       scalar_is_left ? floats : scalars, row.column.values)) {
      return absl::OkStatus();
    }
    for (size_t step = 0; step < row.column.size(); ++step) {
      if (!row.column.has(step)) continue;
      StepOperand left = StepOperand::At(row.column, step);
      StepOperand right = {(*scalar)[step]};
      if (scalar_is_left) std::swap(left, right);
      ApplyAtStep(operation, left, right, scalar_is_left, row.column, step, worker);
    }
    return absl::OkStatus();
  });
  return ChangesMetric(operation) ? DropMetadata(std::move(result)) : std::move(result);
}

absl::StatusOr<VectorPtr> Negate(VectorPtr input) {
  return DropMetadata(MapRows(std::move(input), [](VectorRow& row, WorkerContext&) {
    for (double& value : row.column.values) value = IsPresent(value) ? -value : value;
    for (HistogramPtr& histogram : row.column.histograms) {
      if (histogram == nullptr) continue;
      FloatHistogram negated = *histogram;
      MultiplyHistogram(negated, -1);
      histogram = Share(std::move(negated));
    }
    return absl::OkStatus();
  }));
}

}  // namespace millrace::promql
