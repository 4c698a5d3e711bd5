#pragma once

// The functions that work a step at a time.

#include <string_view>
#include <vector>

#include "promql/engine/vector_stream.h"

namespace millrace::promql {

// A call with its arguments evaluated. Strings are read from `expr`.
struct FunctionCall {
  const Expr& expr;
  EvaluationScope& frame;
  VectorPtr vector;  // The first vector argument, if any.
  std::vector<ScalarPtr> scalars;

  std::string_view name() const { return expr.function->name; }
  const std::string& text(size_t argument) const {
    return WithoutParens(*expr.operands[argument]).text;
  }
};

// Any function that gives a vector and takes no range vector, other than info.
absl::StatusOr<VectorPtr> CallVectorFunction(FunctionCall call);
absl::StatusOr<ScalarPtr> CallScalarFunction(FunctionCall call);

// 1 at the steps where `input` is empty, under the labels that a selector `argument` fixes.
absl::StatusOr<VectorPtr> Absent(const VectorStream& input, const Expr& argument);

// Whether the function's result depends on the step, whatever its arguments.
bool DependsOnStep(std::string_view function);

}  // namespace millrace::promql
