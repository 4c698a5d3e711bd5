#include "promql/histogram/classic_histogram.h"

#include <algorithm>

#include "promql/engine/arithmetic.h"

namespace millrace::promql {
namespace {

// Whether two counts differ only by the rounding of a rate or a sum.
bool DifferByRounding(double a, double b) {
  constexpr double kTolerance = 1e-12;
  constexpr double kMinNormal = std::numeric_limits<double>::min();
  const double size = std::abs(a) + std::abs(b);
  const double difference = std::abs(a - b);
  if (a == 0 || b == 0 || size < kMinNormal) return difference < kTolerance * kMinNormal;
  return difference < kTolerance * std::min(size, std::numeric_limits<double>::max());
}

void MakeMonotonic(std::span<ClassicBucket> buckets, MonotonicityFix& fix) {
  for (size_t i = 1; i < buckets.size(); ++i) {
    const double before = buckets[i - 1].count;
    ClassicBucket& bucket = buckets[i];
    if (bucket.count == before || DifferByRounding(before, bucket.count)) {
      bucket.count = before;
    } else if (bucket.count < before) {
      fix.Merge({bucket.upper, bucket.upper, before - bucket.count});
      bucket.count = before;
    }
  }
}

// How many observations lie below `value`; infinity if it is past the last bucket.
double ClassicRank(std::span<const ClassicBucket> buckets, double value) {
  ClassicBucket before = {buckets[0].upper <= 0 ? -kInfinity : 0, 0};
  for (const ClassicBucket& bucket : buckets) {
    if (before.upper >= value) return before.count;
    if (bucket.upper > value) {
      if (before.upper == -kInfinity) return bucket.count;
      return before.count +
             (bucket.count - before.count) * (value - before.upper) / (bucket.upper - before.upper);
    }
    before = bucket;
  }
  return kInfinity;
}

}  // namespace

double ClassicQuantile(std::span<ClassicBucket> buckets, double quantile, MonotonicityFix& fix) {
  if (quantile < 0 || quantile > 1) return std::copysign(kInfinity, quantile);
  if (std::isnan(quantile) || buckets.back().upper != kInfinity) return kNotANumber;
  MakeMonotonic(buckets, fix);
  if (buckets.size() < 2 || buckets.back().count == 0) return kNotANumber;
  const double rank = quantile * buckets.back().count;
  const auto bucket = std::partition_point(buckets.begin(), buckets.end() - 1,
                                           [rank](ClassicBucket b) { return !(b.count >= rank); });
  if (bucket == buckets.end() - 1) return bucket[-1].upper;
  if (bucket == buckets.begin() && bucket->upper <= 0) return bucket->upper;
  const ClassicBucket before = bucket == buckets.begin() ? ClassicBucket{0, 0} : bucket[-1];
  return before.upper +
         (bucket->upper - before.upper) * ((rank - before.count) / (bucket->count - before.count));
}

double ClassicFraction(std::span<const ClassicBucket> buckets, double lower, double upper) {
  const double count = buckets.back().count;
  if (buckets.back().upper != kInfinity || count == 0 || std::isnan(lower) || std::isnan(upper)) {
    return kNotANumber;
  }
  if (lower >= upper) return 0;
  return (std::min(ClassicRank(buckets, upper), count) -
          std::min(ClassicRank(buckets, lower), count)) /
         count;
}

}  // namespace millrace::promql
