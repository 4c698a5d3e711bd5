#pragma once

#include "promql/functions/instant_functions.h"

namespace millrace::promql {

// The functions whose names start with histogram_.
absl::StatusOr<VectorPtr> CallHistogramFunction(FunctionCall call);

// Whether the function reads only the count and the sum of a histogram.
bool UsesOnlyTotals(std::string_view function);

}  // namespace millrace::promql
