#pragma once

// Evaluates PromQL over a Queryable. To follow a query through the engine, start at planner.h.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/executor.h"
#include "base/memory_budget.h"
#include "base/status.h"
#include "model/labels.h"
#include "model/time.h"
#include "promql/engine/query_progress.h"
#include "promql/engine/range_dependence.h"
#include "promql/histogram/float_histogram.h"
#include "promql/parser/ast.h"
#include "promql/parser/query_features.h"
#include "storage/read.h"

namespace millrace::promql {

struct QueryOptions {
  QueryFeatures features;
  int64_t lookback_ms = 5 * kMinuteMs;   // --query.lookback-delta
  int64_t subquery_step_ms = kMinuteMs;  // For a subquery without a step.
  // --query.max-samples: how many a query may hold at once. Those that only stream through an
  // aggregation do not count.
  uint64_t max_samples = 50'000'000;
  // Reads summaries in place of samples where they give the same answer. Only tests turn it off.
  bool uses_summaries = true;
  // Fills the two totals of QueryStats, at a small cost. With features.per_step_stats, it fills the
  // per-step counts too.
  bool count_samples = false;
  storage::ReadContext context;
  // Runs the morsels of a large query in parallel. May be null; the result is the same.
  Executor* worker_pool = nullptr;
  QueryProgress* progress = nullptr;
  // If given, it is filled at a small cost. The result is the same.
  RangeDependence* dependence = nullptr;
};

// The times start, start + step, and so on up to end.
struct QuerySteps {
  Timestamp start = 0;
  Timestamp end = 0;
  int64_t step_ms = 0;
};

// Both lists of times are strictly increasing, and no time is in both.
struct ResultSeries {
  Labels labels;
  std::vector<Timestamp> times;
  std::vector<double> values;
  std::vector<Timestamp> histogram_times;
  std::vector<FloatHistogram> histograms;
};

struct QueryStats {
  uint64_t total_queryable_samples = 0;
  uint64_t samples_read = 0;
  uint64_t peak_samples = 0;
  // One entry per step, or empty.
  std::vector<uint64_t> total_queryable_samples_per_step;
  std::vector<uint64_t> samples_read_per_step;
};

struct QueryResult {
  // kMatrix: `series` is in label order, and none is empty.
  // kVector: each series has one sample, at the query's time, in the order that the query asks for.
  // kScalar: one series with no labels and one float.
  // kString: `text`.
  ValueType type = ValueType::kVector;
  std::vector<ResultSeries> series;
  std::string text;

  // Distinct, and worded as by Prometheus, each with its "(line:column)". Not cut to ten.
  std::vector<std::string> warnings;
  std::vector<std::string> infos;

  QueryStats stats;
  MemoryReservation memory;  // For `series`. The budget must outlive the result.
};

// `expr` is what ParseQuery() made of `query`. Thread-safe. The errors, by the API's types:
//
//   bad_data   InvalidArgument: a duration that is out of range, or a range query whose type is
//              neither scalar nor instant vector
//   execution  FailedPrecondition: the data does not suit the query, as in a many-to-many match;
//              OutOfRange: it passed the limit that the message names
//   timeout    DeadlineExceeded
//   canceled   Cancelled
//   internal   any other, from `source`
absl::StatusOr<QueryResult> EvaluateInstant(const storage::Queryable& source,
                                            std::string_view query, const Expr& expr,
                                            Timestamp time, const QueryOptions& options);

// Gives a matrix. Needs start <= end and a step above 0.
absl::StatusOr<QueryResult> EvaluateRange(const storage::Queryable& source, std::string_view query,
                                          const Expr& expr, QuerySteps steps,
                                          const QueryOptions& options);

}  // namespace millrace::promql
