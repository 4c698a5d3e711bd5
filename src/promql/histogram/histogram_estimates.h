#pragma once

// Estimates from the buckets of a native histogram. Observations are taken to lie evenly in a
// custom bucket and in the zero bucket, and evenly on a log scale in any other.

#include "promql/histogram/float_histogram.h"

namespace millrace::promql {

// How observations of NaN, which are counted but are in no bucket, affected an estimate.
enum class NanEffect : uint8_t { kNone, kResultIsNan, kSkewedHigher, kLeftOut };

struct HistogramEstimate {
  double value;
  NanEffect nan_effect = NanEffect::kNone;
};

HistogramEstimate EstimateQuantile(const FloatHistogram& histogram, double quantile);
HistogramEstimate EstimateFraction(const FloatHistogram& histogram, double lower, double upper);
double EstimateVariance(const FloatHistogram& histogram);

// Keeps the observations below `limit`, or those above it: the operators </ and >/.
void TrimHistogram(FloatHistogram& histogram, double limit, bool keep_below);

}  // namespace millrace::promql
