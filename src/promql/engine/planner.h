#pragma once

// Turns an expression into streams. What cannot stream is evaluated on the way.

#include <optional>

#include "promql/engine/range_input.h"
#include "promql/engine/window_stream.h"
#include "promql/functions/instant_functions.h"

namespace millrace::promql {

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
  // What the functions around an expression need of its histograms.
  enum class BucketUse : uint8_t { kUndecided, kTotalsOnly, kNeeded };

  QueryPlanner(EvaluationScope& scope, BucketUse bucket_use, bool reads_counters)
      : scope_(scope), bucket_use_(bucket_use), reads_counters_(reads_counters) {}

  QueryPlanner ReadingCounters(bool reads_counters) const {
    return {scope_, bucket_use_, reads_counters};
  }
  QueryPlanner Inside(const Expr& expr) const;
  // A planner for the first step alone, if `expr` is the same at all.
  absl::StatusOr<std::optional<QueryPlanner>> Once(const Expr& expr) const;

  absl::StatusOr<ScalarPtr> ScalarOperation(const Expr& expr) const;
  absl::StatusOr<VectorPtr> Operation(const Expr& expr) const;
  absl::StatusOr<VectorPtr> Aggregation(const Expr& expr) const;
  absl::StatusOr<VectorPtr> Call(const Expr& expr) const;
  absl::StatusOr<VectorPtr> RangeCall(const Expr& expr, const Expr& range) const;
  absl::StatusOr<RangeInputPtr> Samples(const Expr& range, WindowGrid windows,
                                        bool reads_start_times) const;
  absl::StatusOr<VectorPtr> SampleTimes(const Expr& selector, bool start_times) const;
  absl::StatusOr<VectorPtr> Select(const Expr& selector) const;
  absl::StatusOr<FunctionCall> Arguments(const Expr& call) const;
  WindowGrid InfoWindows(const Expr& input) const;

  EvaluationScope& scope_;
  BucketUse bucket_use_ = BucketUse::kUndecided;
  // The values go to a function that looks for resets, even if through a subquery.
  bool reads_counters_ = false;
};

}  // namespace millrace::promql
