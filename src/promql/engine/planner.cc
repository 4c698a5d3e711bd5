#include "promql/engine/planner.h"

#include <algorithm>

#include "base/text.h"
#include "promql/engine/time_modifiers.h"
#include "promql/functions/extended_ranges.h"
#include "promql/functions/info_function.h"
#include "promql/functions/instant_functions.h"
#include "promql/functions/window_functions.h"
#include "promql/operators/aggregations.h"
#include "promql/operators/binary_operators.h"

namespace millrace::promql {
namespace {

absl::Status CheckTakesExtendedRange(std::string_view function, const Expr& range) {
  const bool is_rate = function == "rate" || function == "increase" || function == "delta";
  if (range.anchored && !is_rate && function != "changes" && function != "resets") {
    return ExecutionError(
        Cat("anchored modifier can only be used with: changes, delta, increase, rate, resets - "
            "not with ",
            function));
  }
  if (range.smoothed && !is_rate) {
    return ExecutionError(Cat(
        "smoothed modifier can only be used with: delta, increase, rate - not with ", function));
  }
  return absl::OkStatus();
}

// Appends the first selector in `expr`, and then the subqueries around it, from the inside out.
bool FindFirstSelector(const Expr& expr, std::vector<const Expr*>& path) {
  const bool found = expr.is_selector() || std::ranges::any_of(expr.operands, [&](const auto& e) {
                       return FindFirstSelector(*e, path);
                     });
  if (expr.is_selector() || (found && expr.kind == ExprKind::kSubquery)) path.push_back(&expr);
  return found;
}

}  // namespace

QueryPlanner QueryPlanner::Inside(const Expr& expr) const {
  if (bucket_use_ == BucketUse::kNeeded) return *this;
  const std::string_view function = expr.function ? expr.function->name : "";
  if (IsTrim(expr.op) || function.starts_with("histogram_quantile") ||
      function == "histogram_fraction") {
    return {scope_, BucketUse::kNeeded, reads_counters_};
  }
  return {scope_, UsesOnlyTotals(function) ? BucketUse::kTotalsOnly : bucket_use_, reads_counters_};
}

absl::StatusOr<std::optional<QueryPlanner>> QueryPlanner::Once(const Expr& expr) const {
  MR_TRY(scope_.evaluation.CheckDeadline());
  if (scope_.grid.count == 1 || expr.kind == ExprKind::kNumber || !IsSameAtEveryStep(expr)) {
    return std::nullopt;
  }
  MR_ASSIGN(
      EvaluationScope* const once,
      scope_.evaluation.NewScope(
          {scope_.evaluation, &scope_, EvaluationScope::Role::kOnce, {scope_.grid.start, 0, 1}}));
  return QueryPlanner(*once, bucket_use_, reads_counters_);
}

absl::StatusOr<ScalarPtr> QueryPlanner::Scalar(const Expr& expr) const {
  MR_ASSIGN(const std::optional<QueryPlanner> once, Once(expr));
  if (once) {
    MR_ASSIGN(const ScalarPtr value, once->Scalar(expr));
    return NewScalar(scope_, (*value)[0]);
  }
  if (expr.kind == ExprKind::kNumber) return NewScalar(scope_, expr.number);
  if (expr.kind == ExprKind::kBinary) return ScalarOperation(expr);
  if (expr.kind == ExprKind::kCall) {
    MR_ASSIGN(FunctionCall call, Arguments(expr));
    return CallScalarFunction(std::move(call));
  }
  MR_ASSIGN(ScalarPtr operand, Scalar(*expr.operands[0]));
  if (expr.kind == ExprKind::kUnary && expr.op == Operator::kSub) {
    for (double& value : operand->values) value = std::isnan(value) ? value : -value;
  }
  return operand;
}

absl::StatusOr<ScalarPtr> QueryPlanner::ScalarOperation(const Expr& expr) const {
  MR_ASSIGN(ScalarPtr left, Scalar(*expr.operands[0]));
  MR_ASSIGN(const ScalarPtr right, Scalar(*expr.operands[1]));
  if (IsTrim(expr.op)) {
    return ExecutionError(
        Cat("operator \"", NameOf(expr.op), "\" not allowed for Scalar operations"));
  }
  for (size_t step = 0; step < scope_.grid.count; ++step) {
    left->values[step] = ApplyOperator(expr.op, (*left)[step], (*right)[step]);
  }
  return left;
}

absl::StatusOr<VectorPtr> QueryPlanner::Vector(const Expr& expr) const {
  MR_ASSIGN(const std::optional<QueryPlanner> once, Once(expr));
  if (once) {
    MR_ASSIGN(VectorPtr first_step, once->Vector(expr));
    return RepeatAtEveryStep(scope_, std::move(first_step));
  }
  if (expr.kind == ExprKind::kVectorSelector) return Select(expr);
  if (expr.kind == ExprKind::kAggregation) return Aggregation(expr);
  if (expr.kind == ExprKind::kBinary) return Inside(expr).Operation(expr);
  if (expr.kind == ExprKind::kCall) return Inside(expr).Call(expr);
  MR_ASSIGN(VectorPtr operand, Vector(*expr.operands[0]));
  const bool negates = expr.kind == ExprKind::kUnary && expr.op == Operator::kSub;
  return negates ? Negate(std::move(operand)) : std::move(operand);
}

absl::StatusOr<VectorPtr> QueryPlanner::Operation(const Expr& expr) const {
  if (expr.matching) {
    MR_ASSIGN(VectorPtr left, Vector(*expr.operands[0]));
    // A right side that only filters adds no values to the result, so it is not read as counters.
    const bool filters = expr.op != Operator::kOr && !ChangesMetric(expr);
    MR_ASSIGN(
        VectorPtr right,
        ReadingCounters(filters ? CounterUse::kNone : reads_counters_).Vector(*expr.operands[1]));
    return ApplyBetweenVectors(expr, std::move(left), std::move(right));
  }
  const size_t scalar_side = expr.operands[0]->type == ValueType::kScalar ? 0 : 1;
  MR_ASSIGN(const ScalarPtr scalar, Scalar(*expr.operands[scalar_side]));
  MR_ASSIGN(VectorPtr vector, Vector(*expr.operands[1 - scalar_side]));
  return ApplyWithScalar(expr, std::move(vector), scalar);
}

absl::StatusOr<VectorPtr> QueryPlanner::Aggregation(const Expr& expr) const {
  const bool counts_values = expr.aggregator == Aggregator::kCountValues;
  ScalarPtr parameter;
  if (TakesParameter(expr.aggregator) && !counts_values) {
    MR_ASSIGN(parameter, Scalar(*expr.operands[1]));
  }
  MR_ASSIGN(VectorPtr input, Vector(*expr.operands[0]));
  if (counts_values) return CountValues(expr, *input);
  if (parameter && expr.aggregator != Aggregator::kQuantile) {
    return ChooseSeries(expr, std::move(input), parameter);
  }
  return Aggregate(expr, *input, parameter);
}

absl::StatusOr<FunctionCall> QueryPlanner::Arguments(const Expr& call) const {
  FunctionCall result = {call, scope_};
  for (const ExprPtr& argument : call.operands) {
    if (argument->type == ValueType::kScalar) {
      MR_ASSIGN(result.scalars.emplace_back(), Scalar(*argument));
    } else if (argument->type == ValueType::kVector && result.vector == nullptr) {
      MR_ASSIGN(result.vector, Vector(*argument));
    }
  }
  return result;
}

absl::StatusOr<VectorPtr> QueryPlanner::Call(const Expr& expr) const {
  const std::string_view name = expr.function->name;
  for (const ExprPtr& operand : expr.operands) {
    const Expr& argument = WithoutParens(*operand);
    if (argument.type == ValueType::kMatrix) return RangeCall(expr, argument);
    if (name.ends_with("timestamp") && argument.is_selector()) {
      return SampleTimes(argument, name == "start_timestamp");
    }
  }
  MR_ASSIGN(FunctionCall call, Arguments(expr));
  if (name != "info") return CallVectorFunction(std::move(call));
  return AddInfoLabels(expr, std::move(call.vector), InfoWindows(*expr.operands[0]));
}

absl::StatusOr<VectorPtr> QueryPlanner::RangeCall(const Expr& expr, const Expr& range) const {
  MR_TRY(CheckTakesExtendedRange(expr.function->name, range));
  const bool is_absent = expr.function->name == "absent_over_time";
  const WindowFunction& function =
      WindowFunctionNamed(is_absent ? "present_over_time" : expr.function->name);
  MR_ASSIGN(const FunctionCall arguments, Arguments(expr));
  WindowCall call = WindowsOf(range, scope_);
  call.position = WithoutParens(*expr.operands[0]).position;
  std::ranges::copy(arguments.scalars, call.parameters.begin());
  // The functions that read start timestamps are those that look for counter resets.
  const CounterUse own = expr.function->name == "resets" ? CounterUse::kResets : CounterUse::kRates;
  const QueryPlanner inside = ReadingCounters(function.reads_start_times ? own : reads_counters_);
  MR_ASSIGN(RangeInputPtr range_input, inside.Samples(range, call.windows, function));
  VectorPtr result =
      ApplyToWindows(scope_, std::move(range_input), std::move(call), function.kernel,
                     range.is_selector() ? Counted::kWindows : Counted::kSubqueryWindows);
  if (is_absent) return Absent(*result, range);
  if (function.keeps_name) return result;
  return DropMetadata(std::move(result), OnEqualLabels::kFail, expr.position);
}

absl::StatusOr<RangeInputPtr> QueryPlanner::Samples(const Expr& range, WindowGrid windows,
                                                    const WindowFunction& function) const {
  if (range.kind == ExprKind::kSubquery) {
    MR_ASSIGN(VectorPtr steps, Subquery(range, windows, EvaluationScope::Role::kSubqueryWindows));
    return SubquerySamples(std::move(steps));
  }
  storage::FoldKind fold =
      range.anchored || range.smoothed ? storage::FoldKind::kNone : function.fold;
  // The statistics count every sample of a range.
  if (fold == storage::FoldKind::kLast && scope_.evaluation.options().count_samples)
    fold = storage::FoldKind::kEnds;
  return SelectSamples(scope_.evaluation, range.matchers, windows,
                       {.reads_start_times = function.reads_start_times &&
                                             scope_.evaluation.features().start_timestamps,
                        .reads_counters = reads_counters_ != CounterUse::kNone,
                        .counts_resets = reads_counters_ == CounterUse::kResets,
                        .skips_buckets = bucket_use_ == BucketUse::kTotalsOnly,
                        .fold = fold});
}

absl::StatusOr<VectorPtr> QueryPlanner::Subquery(const Expr& expr, WindowGrid windows,
                                                 EvaluationScope::Role role) const {
  Evaluation& evaluation = scope_.evaluation;
  MR_ASSIGN(
      EvaluationScope* const inner,
      evaluation.NewScope({evaluation, &scope_, role, SubquerySteps(expr, windows, evaluation),
                           DurationMs(expr.offset, evaluation.steps()), windows.width_ms}));
  if (inner->grid.count == 0) return std::make_unique<VectorTable>(*inner);
  // Resets between a subquery's steps can be found only from the buckets.
  return QueryPlanner(*inner, BucketUse::kNeeded, reads_counters_).Vector(*expr.operands[0]);
}

absl::StatusOr<VectorPtr> QueryPlanner::Select(const Expr& selector) const {
  WindowCall call = WindowsOf(selector, scope_);
  MR_ASSIGN(RangeInputPtr range_input,
            SelectSamples(
                scope_.evaluation, selector.matchers, call.windows,
                {.keeps_stale_markers = !selector.smoothed,
                 .reads_counters = reads_counters_ != CounterUse::kNone,
                 .counts_resets = reads_counters_ == CounterUse::kResets,
                 .skips_buckets = bucket_use_ == BucketUse::kTotalsOnly,
                 .fold = selector.smoothed ? storage::FoldKind::kNone : storage::FoldKind::kLast}));
  return ApplyToWindows(scope_, std::move(range_input), std::move(call),
                        selector.smoothed ? EachWindow<SmoothedSample> : LastSamples,
                        Counted::kResults);
}

absl::StatusOr<VectorPtr> QueryPlanner::SampleTimes(const Expr& selector, bool start_times) const {
  Evaluation& evaluation = scope_.evaluation;
  if (start_times && !evaluation.features().start_timestamps) {
    return std::make_unique<VectorTable>(scope_);
  }
  WindowGrid windows = {LookupTimes(selector, scope_), evaluation.lookback_ms()};
  // For these two functions only, Prometheus selects samples with the offset but looks back from
  // the @ time without it. So it sees only the samples that are in both windows.
  if (selector.at != AtKind::kNone) {
    const int64_t offset_ms = DurationMs(selector.offset, evaluation.steps());
    windows.ends.start += std::min<int64_t>(offset_ms, 0);
    windows.width_ms -= std::abs(offset_ms);
    if (windows.width_ms <= 0) return std::make_unique<VectorTable>(scope_);
  }
  MR_ASSIGN(RangeInputPtr range_input, SelectSamples(evaluation, selector.matchers, windows,
                                                     {.keeps_stale_markers = true,
                                                      .reads_start_times = start_times,
                                                      .fold = storage::FoldKind::kLast}));
  return DropMetadata(ApplyToWindows(scope_, std::move(range_input), {.windows = windows},
                                     start_times ? LastStartTimes : LastTimes, Counted::kResults));
}

// Info series are looked up with the offsets and @ of the first selector in the input.
WindowGrid QueryPlanner::InfoWindows(const Expr& input) const {
  std::vector<const Expr*> path;
  FindFirstSelector(input, path);
  WindowGrid windows = {scope_.grid, scope_.evaluation.lookback_ms()};
  int64_t offset_ms = 0;
  for (const Expr* expr : path) {
    if (expr->at != AtKind::kNone) {
      windows.ends = LookupTimes(*expr, scope_);
      break;
    }
    offset_ms += DurationMs(expr->offset, scope_.evaluation.steps());
  }
  windows.ends.start -= offset_ms;
  return windows;
}

}  // namespace millrace::promql
