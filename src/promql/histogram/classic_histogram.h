#pragma once

// Estimates from a classic histogram: cumulative counts, one for each value of the `le` label.

#include <span>

#include "promql/engine/annotations.h"

namespace millrace::promql {

struct ClassicBucket {
  double upper;
  double count;
};

// Both functions need at least one bucket, and strictly increasing bounds.

// Raises any count that is below the one before it, and notes that in `fix`.
double ClassicQuantile(std::span<ClassicBucket> buckets, double quantile, MonotonicityFix& fix);
double ClassicFraction(std::span<const ClassicBucket> buckets, double lower, double upper);

}  // namespace millrace::promql
