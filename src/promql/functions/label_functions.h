#pragma once

// The functions that change the labels or the order of series, and leave their samples alone.

#include "promql/functions/instant_functions.h"

namespace millrace::promql {

absl::StatusOr<VectorPtr> LabelReplace(FunctionCall call);
absl::StatusOr<VectorPtr> LabelJoin(FunctionCall call);

// sort, sort_desc, sort_by_label and sort_by_label_desc.
absl::StatusOr<VectorPtr> SortSeries(FunctionCall call);

}  // namespace millrace::promql
