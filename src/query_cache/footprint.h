#pragma once

// Works out, from a query's syntax, which samples each of its steps reads.

#include <optional>
#include <vector>

#include "promql/engine/engine.h"

namespace millrace::query_cache {

// The times that one selector reads for a step. For rate(x[5m] offset 1h), they are from 65 minutes
// to 60 minutes before the step.
struct SelectorTimes {
  const Selector* selector;
  TimeRange times;  // Relative to the step, unless @ has fixed them.
  bool is_fixed;

  // From the first time that any of `steps` reads to the last.
  TimeRange ReadBy(TimeRange steps) const {
    return is_fixed ? times : TimeRange{steps.min + times.min, steps.max + times.max};
  }
};

struct Footprint {
  std::vector<SelectorTimes> selectors;  // They point into the expression.
  bool reads_counters = false;
  // A subquery's windows have gaps between them, or may be empty. Evaluations of parts of the range
  // then do not see all that one of the whole range does, and may miss an error or a warning.
  bool has_sparse_subquery = false;
};

// Empty if the query reads no samples, is invalid, or has a construct whose steps may depend on the
// range whatever the data is.
std::optional<Footprint> FindFootprint(const promql::Expr& expr, promql::QuerySteps steps,
                                       const promql::QueryOptions& options);

}  // namespace millrace::query_cache
