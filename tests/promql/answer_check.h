#pragma once

// Compares a query's answer with what a script expects. Each returns the first difference, or
// nothing.

#include <string>

#include "script.h"

namespace millrace {

// `time` is that of an instant query.
std::string CheckAnswer(const EvalCommand& eval, Timestamp time,
                        const absl::StatusOr<promql::QueryResult>& answer);

// Checks only the samples at `time` of a range query that was run in place of an instant one.
std::string CheckStepOfRange(const EvalCommand& eval, Timestamp time,
                             const promql::QueryResult& answer);

}  // namespace millrace
