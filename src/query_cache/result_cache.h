#pragma once

// Caches the answers to range queries. An answer from the cache is the one that an evaluation would
// give now: the same series, bits, warnings and infos.
//
// Nothing is ever invalidated. An answer keeps the mark of the state that it was computed from
// (db/read/read_mark.h). A later query asks which sample times differ between that state and its
// own, and evaluates the steps whose windows hold such a time, and the steps that are new:
//
//   cached      | | | | | | | | | |
//   changed           x
//   asked           | | | | | | | | | | |
//   evaluated         e e           e e e
//
// That is right only if a step's result does not depend on the rest of the range. footprint.h rules
// out the queries for which it may. For the others, the engine and the replica join report when the
// data makes it so. In any doubt the whole range is evaluated.

#include <memory>
#include <string_view>

#include "base/metrics.h"
#include "query_cache/answer_store.h"
#include "storage/dedup/replica_watch.h"

namespace millrace::query_cache {

struct RangeQuery {
  std::string_view text;
  const promql::Expr& expr;
  promql::QuerySteps steps;
  const promql::QueryOptions& options;     // Its features must be the same for all queries.
  const storage::WatchedSource& source;    // Reads a pinned state.
  const storage::ReplicaJoiner* replicas;  // Null for dedup=false.
  // Names the part of the store that `source` shows. Queries share answers only if theirs are
  // equal.
  std::string_view scope;
};

struct RangeAnswer {
  // Its statistics count only the evaluated steps. Its series may have moved to `shared`.
  promql::QueryResult result;
  std::shared_ptr<const ResultSeriesList> shared;
  size_t cached_steps = 0;
  bool has_shifted_counters = false;  // See around_switches.h.

  const ResultSeriesList& series() const { return shared != nullptr ? *shared : result.series; }
};

// Thread-safe.
class ResultCache {
 public:
  ResultCache(size_t max_bytes, MetricRegistry* registry);

  // As promql::EvaluateRange(). `mark` is of the state that the query's source reads.
  absl::StatusOr<RangeAnswer> Evaluate(const RangeQuery& query, const db::ReadMark& mark);

  size_t bytes() const { return store_.bytes(); }

 private:
  AnswerStore store_;
  CounterMetric hits_;
  CounterMetric partial_hits_;
  CounterMetric misses_;
  CounterMetric uncacheable_;
  CounterMetric cached_steps_;
  CounterMetric evaluated_steps_;
  SampledMetric bytes_metric_;
};

}  // namespace millrace::query_cache
