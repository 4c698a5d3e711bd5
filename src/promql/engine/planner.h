#pragma once

// Turns a syntax tree into a pipeline of streams (vector_stream.h). Each stream yields one series
// at a time, with its values at all steps. For example, sum by (job) (rate(m[5m]) * 2) becomes
//
//   SelectSamples(m)         the raw samples of one series
//     ApplyToWindows(Rate)   one value per step
//     DropMetadata           removes the metric name
//     ApplyWithScalar        multiplies in place
//     Aggregate              adds the series to the sums of its group
//
// Planning also executes. An operator that needs all of its input, such as an aggregation or a
// join, reads that input as soon as it is planned, and returns a VectorTable. Scalars are computed
// at once too.
//
// A planner is a small value: the scope that it plans for, and what the enclosing functions need
// from the samples. A subquery, or an expression that is the same at every step, gets a new scope.

#include <optional>

#include "promql/engine/range_input.h"
#include "promql/engine/window_stream.h"
#include "promql/functions/instant_functions.h"

namespace millrace::promql {

struct WindowFunction;

class QueryPlanner {
 public:
  explicit QueryPlanner(EvaluationScope& scope) : scope_(scope) {}

  // Each takes an expression of its type, which must outlive the result.
  absl::StatusOr<ScalarPtr> Scalar(const Expr& expr) const;
  absl::StatusOr<VectorPtr> Vector(const Expr& expr) const;
  // A subquery's operand, at the steps that lie in `windows`.
  absl::StatusOr<VectorPtr> Subquery(const Expr& expr, WindowGrid windows,
                                     EvaluationScope::Role role) const;

 private:
  // Whether the enclosing functions need a histogram's buckets, or only its count and sum.
  enum class BucketUse : uint8_t { kUndecided, kTotalsOnly, kNeeded };
  // Whether an enclosing function looks for counter resets, directly or through a subquery, and
  // whether the nearest of those only counts them.
  enum class CounterUse : uint8_t { kNone, kRates, kResets };

  QueryPlanner(EvaluationScope& scope, BucketUse bucket_use, CounterUse reads_counters)
      : scope_(scope), bucket_use_(bucket_use), reads_counters_(reads_counters) {}

  QueryPlanner ReadingCounters(CounterUse reads_counters) const {
    return {scope_, bucket_use_, reads_counters};
  }
  // The planner for the operands of `expr`.
  QueryPlanner Inside(const Expr& expr) const;
  // If `expr` has the same value at every step, a planner for the first step only.
  absl::StatusOr<std::optional<QueryPlanner>> Once(const Expr& expr) const;

  absl::StatusOr<ScalarPtr> ScalarOperation(const Expr& expr) const;
  absl::StatusOr<VectorPtr> Operation(const Expr& expr) const;
  absl::StatusOr<VectorPtr> Aggregation(const Expr& expr) const;
  absl::StatusOr<VectorPtr> Call(const Expr& expr) const;
  absl::StatusOr<VectorPtr> RangeCall(const Expr& expr, const Expr& range) const;
  absl::StatusOr<RangeInputPtr> Samples(const Expr& range, WindowGrid windows,
                                        const WindowFunction& function) const;
  absl::StatusOr<VectorPtr> SampleTimes(const Expr& selector, bool start_times) const;
  absl::StatusOr<VectorPtr> Select(const Expr& selector) const;
  absl::StatusOr<FunctionCall> Arguments(const Expr& call) const;
  WindowGrid InfoWindows(const Expr& input) const;

  EvaluationScope& scope_;
  BucketUse bucket_use_ = BucketUse::kUndecided;
  CounterUse reads_counters_ = CounterUse::kNone;
};

}  // namespace millrace::promql
