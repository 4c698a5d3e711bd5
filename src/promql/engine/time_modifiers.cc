#include "promql/engine/time_modifiers.h"

#include <algorithm>

#include "base/text.h"
#include "promql/functions/instant_functions.h"
#include "promql/parser/duration_parser.h"

namespace millrace::promql {
namespace {

absl::Status DurationError(const Expr& expr, std::string_view message) {
  return absl::InvalidArgumentError(
      Cat(expr.position.begin, ":", expr.position.end, ": ", message));
}

absl::StatusOr<double> SecondsOf(const Expr& expr, const QuerySteps& query) {
  if (expr.kind == ExprKind::kNumber) return expr.number;
  if (expr.op == Operator::kStep) return ToSeconds(query.step_ms);
  if (expr.op == Operator::kRange) return ToSeconds(query.end - query.start);
  MR_ASSIGN(const double left, SecondsOf(*expr.operands[0], query));
  if (expr.operands.size() == 1) return expr.op == Operator::kSub ? -left : left;
  MR_ASSIGN(const double right, SecondsOf(*expr.operands[1], query));
  if (right == 0 && expr.op == Operator::kDiv) return DurationError(expr, "division by zero");
  if (right == 0 && expr.op == Operator::kMod) return DurationError(expr, "modulo by zero");
  return ApplyOperator(expr.op, left, right);
}

absl::Status CheckDuration(const QueryDuration& duration, bool must_be_positive,
                           const QuerySteps& query) {
  if (duration.expr == nullptr) return absl::OkStatus();
  const Expr& expr = *duration.expr;
  MR_ASSIGN(const double seconds, SecondsOf(expr, query));
  if (!std::isfinite(seconds)) return DurationError(expr, "duration is NaN or infinite");
  if (seconds <= 0 && must_be_positive) {
    return DurationError(expr, "duration must be greater than 0");
  }
  return std::abs(seconds) <= kMaxDurationSeconds ? absl::OkStatus()
                                                  : DurationError(expr, "duration is out of range");
}

}  // namespace

absl::Status CheckDurations(const Expr& expr, const QuerySteps& query) {
  MR_TRY(CheckDuration(expr.step, true, query));
  MR_TRY(CheckDuration(expr.range, true, query));
  MR_TRY(CheckDuration(expr.offset, false, query));
  for (const ExprPtr& operand : expr.operands) MR_TRY(CheckDurations(*operand, query));
  return absl::OkStatus();
}

int64_t DurationMs(const QueryDuration& duration, const QuerySteps& query) {
  if (duration.expr == nullptr) return duration.ms;
  return static_cast<int64_t>(*SecondsOf(*duration.expr, query) * 1000);
}

StepGrid LookupTimes(const Expr& expr, const EvaluationScope& scope) {
  const QuerySteps& query = scope.evaluation.steps();
  StepGrid times = scope.grid;
  if (expr.at != AtKind::kNone) {
    times.step_ms = 0;
    times.start = expr.at == AtKind::kStart ? query.start
                  : expr.at == AtKind::kEnd
                      ? query.end
                      : std::clamp(expr.at_time, -kMaxQueryTime, kMaxQueryTime);
  }
  times.start -= DurationMs(expr.offset, query);
  return times;
}

WindowCall WindowsOf(const Expr& expr, const EvaluationScope& scope) {
  const int64_t lookback = scope.evaluation.lookback_ms();
  const bool looks_back = expr.kind == ExprKind::kVectorSelector || expr.anchored || expr.smoothed;
  WindowCall call = {.windows = {LookupTimes(expr, scope)},
                     .range_ms = DurationMs(expr.range, scope.evaluation.steps()),
                     .lookahead_ms = expr.smoothed ? lookback : 0,
                     .anchored = expr.anchored,
                     .smoothed = expr.smoothed,
                     .position = expr.position};
  call.windows.ends.start += call.lookahead_ms;
  call.windows.width_ms = (looks_back ? lookback : 0) + call.range_ms + call.lookahead_ms;
  return call;
}

StepGrid SubquerySteps(const Expr& subquery, WindowGrid windows, const Evaluation& evaluation) {
  int64_t step = DurationMs(subquery.step, evaluation.steps());
  if (step == 0)
    step = std::clamp<int64_t>(evaluation.options().subquery_step_ms, 1, kMaxQueryTime);
  const int64_t first = FloorDivide(windows.span().min - 1, step) + 1;
  const int64_t last = FloorDivide(windows.span().max, step);
  return {first * step, step, static_cast<size_t>(last + 1 - first)};
}

bool IsSameAtEveryStep(const Expr& expr) {
  if (expr.is_selector() || expr.kind == ExprKind::kSubquery) return expr.at != AtKind::kNone;
  // As in Prometheus, only the vector of an aggregation decides this, not its parameter.
  if (expr.kind == ExprKind::kAggregation) return IsSameAtEveryStep(*expr.operands[0]);
  if (expr.kind == ExprKind::kCall && DependsOnStep(expr.function->name)) {
    return expr.function->name == "timestamp" && WithoutParens(*expr.operands[0]).is_selector() &&
           IsSameAtEveryStep(*expr.operands[0]);
  }
  return std::ranges::all_of(expr.operands,
                             [](const ExprPtr& operand) { return IsSameAtEveryStep(*operand); });
}

}  // namespace millrace::promql
