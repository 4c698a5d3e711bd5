#pragma once

#include "promql/engine/range_input.h"

namespace millrace::promql {

// info(): adds to each series the data labels of the info series with its instance and job.
// `windows` are those in which to look for the info series.
absl::StatusOr<VectorPtr> AddInfoLabels(const Expr& call, VectorPtr input, WindowGrid windows);

}  // namespace millrace::promql
