#pragma once

// The functions that take no range vector, and so work on one step at a time.
//
// To add one, give it a row in parser/signatures.cc. Then, in instant_functions.cc:
//
//   one float to another, as sqrt     add a row to kMathFunctions
//   a part of a date, as hour         add a row to kDateFunctions
//   any other vector result           add a branch to CallVectorFunction(); Clamp() is a model
//   a scalar result                   add a branch to CallScalarFunction()
//
// CallVectorFunction() picks some families by prefix: histogram_, clamp and sort. If the result
// depends on the evaluation time, also name the function in DependsOnStep().

#include <string_view>
#include <vector>

#include "promql/engine/vector_stream.h"

namespace millrace::promql {

// A call with its arguments evaluated. Strings are read from `expr`.
struct FunctionCall {
  const Expr& expr;
  EvaluationScope& scope;
  VectorPtr vector;  // The first vector argument, if any.
  std::vector<ScalarPtr> scalars;

  std::string_view name() const { return expr.function->name; }
  const std::string& text(size_t argument) const {
    return WithoutParens(*expr.operands[argument]).text;
  }
};

// Evaluates any function that returns a vector and takes no range vector, except info().
absl::StatusOr<VectorPtr> CallVectorFunction(FunctionCall call);
absl::StatusOr<ScalarPtr> CallScalarFunction(FunctionCall call);

// absent(): 1 at each step where `input` is empty. If `argument` is a selector, its equality
// matchers give the result's labels.
absl::StatusOr<VectorPtr> Absent(const VectorStream& input, const Expr& argument);

// Whether the function's result depends on the step, whatever its arguments.
bool DependsOnStep(std::string_view function);

// In histogram_functions.cc: the functions whose names start with histogram_.
absl::StatusOr<VectorPtr> CallHistogramFunction(FunctionCall call);
// Whether the function reads only the count and the sum of a histogram.
bool UsesOnlyTotals(std::string_view function);

// In label_functions.cc: the functions that change only the labels or the order of series.
absl::StatusOr<VectorPtr> LabelReplace(FunctionCall call);
absl::StatusOr<VectorPtr> LabelJoin(FunctionCall call);
// sort, sort_desc, sort_by_label and sort_by_label_desc.
absl::StatusOr<VectorPtr> SortSeries(FunctionCall call);

}  // namespace millrace::promql
