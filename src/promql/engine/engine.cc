#include "promql/engine/engine.h"

#include <algorithm>
#include <cstring>

#include "base/sort.h"
#include "base/text.h"
#include "promql/engine/column_kernels.h"
#include "promql/engine/label_sets.h"
#include "promql/engine/planner.h"
#include "promql/engine/time_modifiers.h"
#include "promql/engine/vector_table.h"
#include "promql/functions/extended_ranges.h"

namespace millrace::promql {
namespace {

// The memory of a result series with room for `floats`. The list of series grows by doubling.
size_t ResultBytes(LabelsView labels, size_t floats) {
  return 2 * sizeof(ResultSeries) + LabelsBytes(labels) +
         floats * (sizeof(Timestamp) + sizeof(double));
}

// Reuses the column's memory for the result's floats.
absl::Status AddToResult(Labels labels, StepColumn column, const StepGrid& grid,
                         QueryResult& result) {
  MR_TRY(result.memory.Grow(ResultBytes(labels.view(), grid.count) + column.histogram_bytes()));
  ResultSeries series = {.labels = std::move(labels), .values = std::move(column.values)};
  series.times.resize(grid.count);
  size_t floats = 0;
  ForEachRun(series.values, [&, steps = grid](size_t first, size_t end) {
    std::memmove(&series.values[floats], &series.values[first], (end - first) * sizeof(double));
    for (size_t step = first; step < end; ++step) series.times[floats++] = steps.at(step);
  });
  for (size_t step = 0; step < column.histograms.size(); ++step) {
    if (const FloatHistogram* histogram = column.histogram(step)) {
      series.histogram_times.push_back(grid.at(step));
      series.histograms.push_back(*histogram);
    }
  }
  series.times.resize(floats);
  series.values.resize(floats);
  result.series.push_back(std::move(series));
  return absl::OkStatus();
}

absl::Status AddVectorResult(absl::StatusOr<VectorPtr> vector, QueryResult& result) {
  MR_TRY(vector.status());
  MR_ASSIGN(const TablePtr table, Collect(*std::move(vector)));
  if (table->scope().evaluation.features().delayed_name_removal) MR_TRY(DropMarkedMetadata(*table));
  WorkerContext worker(table->scope().evaluation);
  result.series.reserve(table->size());
  for (TableRow& row : table->rows()) {
    MR_TRY(worker.Progress(table->steps()));
    row.reservation = Reservation(worker.evaluation());
    MR_TRY(AddToResult(std::move(row.labels), std::move(row.column), table->scope().grid, result));
  }
  return absl::OkStatus();
}

// The raw samples of one series, for a query that is only a range selector.
absl::StatusOr<ResultSeries> RawSeries(const SeriesSamples& samples, const WindowCall& call) {
  ResultSeries series = {.labels = Labels(samples.labels)};
  for (size_t i = 0; i < samples.times.size(); ++i) {
    if (IsPresent(samples.values[i])) {
      series.times.push_back(samples.times[i]);
      series.values.push_back(samples.values[i]);
    } else {
      series.histogram_times.push_back(samples.times[i]);
      series.histograms.push_back(*samples.histograms[i]);
    }
  }
  if (!call.anchored && !call.smoothed) return series;
  if (!series.histograms.empty()) {
    return ExecutionError(
        Cat(call.anchored ? "anchored" : "smoothed", " modifier is not supported with histograms"));
  }
  ExtendToRangeEnds(call, series.times, series.values);
  return series;
}

absl::Status AddRangeSelectorResult(const Expr& selector, EvaluationScope& scope,
                                    QueryResult& result) {
  Evaluation& evaluation = scope.evaluation;
  const WindowCall call = WindowsOf(selector, scope);
  MR_ASSIGN(const RangeInputPtr range_input,
            SelectSamples(evaluation, selector.matchers, call.windows, {}));
  WorkerContext worker(evaluation);
  const std::unique_ptr<RangeInputReader> reader = range_input->NewReader(worker);
  Reservation held(evaluation);
  SeriesSamples samples;
  for (size_t i = 0; i < range_input->size(); ++i) {
    MR_TRY(reader->Read(i, samples));
    MR_ASSIGN(ResultSeries series, RawSeries(samples, call));
    uint64_t count = series.values.size();
    size_t bytes = ResultBytes(samples.labels, series.values.capacity());
    for (const FloatHistogram& histogram : series.histograms) {
      count += SampleWeight(histogram);
      bytes += MemoryBytes(histogram);
    }
    if (count == 0) continue;
    MR_TRY(held.Add(count, 0));
    if (evaluation.options().count_samples) evaluation.Count(scope, {{count}, {count}});
    MR_TRY(result.memory.Grow(bytes));
    result.series.push_back(std::move(series));
  }
  return absl::OkStatus();
}

absl::Status AddResult(const Expr& expr, EvaluationScope& scope, QueryResult& result) {
  const QueryPlanner planner(scope);
  if (expr.type == ValueType::kVector) return AddVectorResult(planner.Vector(expr), result);
  if (expr.type == ValueType::kScalar) {
    MR_ASSIGN(const ScalarPtr scalar, planner.Scalar(expr));
    return AddToResult({}, {std::move(scalar->values)}, scope.grid, result);
  }
  if (expr.kind == ExprKind::kMatrixSelector) return AddRangeSelectorResult(expr, scope, result);
  if (expr.kind == ExprKind::kSubquery) {
    return AddVectorResult(planner.Subquery(expr, WindowsOf(expr, scope).windows,
                                            EvaluationScope::Role::kSubqueryResult),
                           result);
  }
  result.text = expr.text;
  return absl::OkStatus();
}

absl::StatusOr<QueryResult> Evaluate(const storage::Queryable& source, std::string_view query,
                                     const Expr& expr, QuerySteps steps, ValueType type,
                                     const QueryOptions& options) {
  if (steps.start < -kMaxQueryTime || steps.end > kMaxQueryTime) {
    return absl::InvalidArgumentError("the query's time is more than 2^60 ms from 1970");
  }
  MR_TRY(CheckDurations(expr, steps));
  Evaluation evaluation(source, options, steps);
  const size_t count = steps.step_ms == 0 ? 1 : (steps.end - steps.start) / steps.step_ms + 1;
  MR_ASSIGN(EvaluationScope* const scope,
            evaluation.NewScope({.evaluation = evaluation,
                                 .grid = {steps.start, count == 1 ? 0 : steps.step_ms, count}}));
  QueryResult result = {.type = type, .memory = MemoryReservation(options.context.memory)};
  if (const absl::Status status = AddResult(WithoutParens(expr), *scope, result); !status.ok()) {
    // Replace storage's messages for these two with Prometheus's.
    if (absl::IsCancelled(status) || absl::IsDeadlineExceeded(status)) {
      MR_TRY(evaluation.CheckDeadline());
    }
    return status;
  }
  if (type == ValueType::kMatrix) {
    const auto less = [](const auto& a, const auto& b) { return a.labels < b.labels; };
    MR_TRY(
        SortInPieces(std::span(result.series), less, [&] { return evaluation.CheckDeadline(); }));
  }
  evaluation.Finish(query, result);
  return result;
}

}  // namespace

absl::StatusOr<QueryResult> EvaluateInstant(const storage::Queryable& source,
                                            std::string_view query, const Expr& expr,
                                            Timestamp time, const QueryOptions& options) {
  return Evaluate(source, query, expr, {time, time, 0}, expr.type, options);
}

absl::StatusOr<QueryResult> EvaluateRange(const storage::Queryable& source, std::string_view query,
                                          const Expr& expr, QuerySteps steps,
                                          const QueryOptions& options) {
  if (expr.type != ValueType::kScalar && expr.type != ValueType::kVector) {
    return absl::InvalidArgumentError(Cat("invalid expression type \"", Describe(expr.type),
                                          "\" for range query, must be Scalar or instant Vector"));
  }
  if (steps.end < steps.start || steps.step_ms <= 0) {
    return absl::InvalidArgumentError(
        "a range query needs start <= end, and a step of 1ms or more");
  }
  return Evaluate(source, query, expr, steps, ValueType::kMatrix, options);
}

}  // namespace millrace::promql
