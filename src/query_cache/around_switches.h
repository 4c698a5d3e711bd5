#pragma once

// Where the replicas of a counter have different bases, a switch shifts all later values of the
// read (storage/dedup/counter_splicer.h). A rate of a selector allows for that. But a subquery
// hands on the shifted values, so a step's result would depend on whether the query began before
// the switch. Such a query is evaluated in parts, and each step gets the answer of an instant
// query.

#include "query_cache/result_cache.h"

namespace millrace::query_cache {

// Whether `expr` looks for counter resets in a subquery. False if it asks for the query's range, as
// with start(), since it then depends on that in any case.
bool NeedsPartsAroundSwitches(const promql::Expr& expr);

// Replaces each `@ start()` and `@ end()` with its time, which then holds for every part.
void FixAtModifiers(promql::Expr& expr, promql::QuerySteps steps);

// Halves the range until a part meets no such switch, or is one step. `query` joins replicas.
absl::StatusOr<promql::QueryResult> EvaluateAroundSwitches(const RangeQuery& query);

}  // namespace millrace::query_cache
