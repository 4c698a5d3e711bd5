#pragma once

// The histograms that queries compute with.

#include <cstdint>
#include <string>
#include <vector>

#include "model/histogram.h"

namespace millrace::promql {

struct IndexedCount {
  int32_t index = 0;
  double count = 0;
};

// The positive or the negative buckets, by increasing index. An unlisted bucket is empty.
using SparseBuckets = std::vector<IndexedCount>;

// A bucket with its bounds worked out.
struct BoundedBucket {
  double lower = 0;
  double upper = 0;
  bool lower_inclusive = false;
  bool upper_inclusive = false;
  double count = 0;
};

struct FloatHistogram {
  ResetHint reset_hint = ResetHint::kUnknown;
  int32_t schema = 0;
  double zero_threshold = 0;
  double zero_count = 0;
  double count = 0;
  double sum = 0;
  SparseBuckets positive;
  SparseBuckets negative;
  std::vector<double> custom_bounds;

  bool has_custom_buckets() const { return schema == kCustomBucketsSchema; }
};

FloatHistogram ToFloatHistogram(const Histogram& stored);
Histogram ToStoredHistogram(const FloatHistogram& computed);

// The upper bound of positive bucket `index`.
double BucketBound(const FloatHistogram& histogram, int32_t index);

// One of the histogram's positive or negative buckets.
BoundedBucket PositiveBucket(const FloatHistogram& histogram, IndexedCount bucket);
BoundedBucket NegativeBucket(const FloatHistogram& histogram, IndexedCount bucket);

// How many floats the histogram counts as in limits and statistics, by Prometheus's measure.
size_t SampleWeight(const FloatHistogram& histogram);
size_t MemoryBytes(const FloatHistogram& histogram);

// From the most negative to the most positive. Listed buckets come even if empty, the zero bucket
// only if it has a count.
std::vector<BoundedBucket> AllBuckets(const FloatHistogram& histogram);

// As in {count:3, sum:4, (0.5,1]:1, (1,2]:2}, which is how Prometheus prints one.
std::string FormatHistogram(const FloatHistogram& histogram);

}  // namespace millrace::promql
