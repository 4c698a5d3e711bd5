#pragma once

// Works out durations, offsets and @ for a query with known steps.

#include "promql/engine/window_stream.h"

namespace millrace::promql {

// Returns InvalidArgument if a duration expression in `expr` has no usable value.
absl::Status CheckDurations(const Expr& expr, const QuerySteps& query);

// The functions below need an expression that has passed CheckDurations().

int64_t DurationMs(const QueryDuration& duration, const QuerySteps& query);

// The evaluation times of a selector or subquery after offset and @, one per step of `scope`.
StepGrid LookupTimes(const Expr& expr, const EvaluationScope& scope);

// The windows of a selector or a subquery.
WindowCall WindowsOf(const Expr& expr, const EvaluationScope& scope);

// The steps at which a subquery's operand is evaluated to fill `windows`. There may be none.
StepGrid SubquerySteps(const Expr& subquery, WindowGrid windows, const Evaluation& evaluation);

// Whether `expr` has the same value at every step.
bool IsSameAtEveryStep(const Expr& expr);

}  // namespace millrace::promql
