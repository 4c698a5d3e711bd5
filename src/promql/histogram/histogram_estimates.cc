#include "promql/histogram/histogram_estimates.h"

#include <algorithm>

#include "promql/engine/arithmetic.h"
#include "promql/histogram/histogram_arithmetic.h"

namespace millrace::promql {
namespace {

bool HoldsZero(const BoundedBucket& bucket) { return bucket.lower <= 0 && bucket.upper >= 0; }

// A histogram with buckets on one side only is taken to have no observation on the other.
void NarrowZeroBucket(bool has_negative, bool has_positive, BoundedBucket& bucket) {
  if (has_positive && !has_negative) bucket.lower = 0;
  if (has_negative && !has_positive) bucket.upper = 0;
}

void NarrowZeroBucket(const FloatHistogram& histogram, BoundedBucket& bucket) {
  NarrowZeroBucket(!histogram.negative.empty(), !histogram.positive.empty(), bucket);
}

double ShareBelow(const BoundedBucket& bucket, double value, bool is_linear) {
  if (is_linear) return (value - bucket.lower) / (bucket.upper - bucket.lower);
  const double lower = std::log2(std::abs(bucket.lower));
  const double upper = std::log2(std::abs(bucket.upper));
  const double at = std::log2(std::abs(value));
  return value > 0 ? (at - lower) / (upper - lower) : 1 - (at - upper) / (lower - upper);
}

double ValueAtShare(const BoundedBucket& bucket, double share, bool is_linear) {
  if (is_linear) return bucket.lower + (bucket.upper - bucket.lower) * share;
  const double lower = std::log2(std::abs(bucket.lower));
  const double upper = std::log2(std::abs(bucket.upper));
  return bucket.lower > 0 ? std::exp2(lower + (upper - lower) * share)
                          : -std::exp2(upper + (lower - upper) * (1 - share));
}

double TotalCount(const std::vector<BoundedBucket>& buckets) {
  double total = 0;
  for (const BoundedBucket& bucket : buckets) total += bucket.count;
  return total;
}

// How many observations lie below `value`; infinity if it is past the last bucket.
double RankOf(const FloatHistogram& histogram, const std::vector<BoundedBucket>& buckets,
              double value) {
  double rank = 0;
  for (BoundedBucket bucket : buckets) {
    const bool holds_zero = HoldsZero(bucket);
    if (holds_zero) NarrowZeroBucket(histogram, bucket);
    if (bucket.lower >= value) return rank;
    if (bucket.upper > value) {
      if (bucket.lower == -kInfinity) return bucket.count;
      const bool is_linear = holds_zero || histogram.has_custom_buckets();
      return rank + bucket.count * ShareBelow(bucket, value, is_linear);
    }
    rank += bucket.count;
  }
  return kInfinity;
}

// The observations of a bucket that a trim keeps, and the value that stands for them in the sum.
struct KeptPart {
  double count = 0;
  double typical = 0;
};

double Midpoint(double lower, double upper, bool is_linear) {
  if (std::isinf(lower)) return std::isinf(upper) ? 0 : upper > 0 ? upper / 2 : upper;
  if (std::isinf(upper)) return lower;
  if (is_linear) return (lower + upper) / 2;
  return std::copysign(std::sqrt(std::abs(lower * upper)), lower);
}

// `limit` lies inside the bucket. A first bucket with a positive end is taken to start at zero;
// otherwise the observations are taken to lie at the open end.
KeptPart TrimOpenBucket(const BoundedBucket& bucket, double limit, bool keep_below) {
  if (bucket.lower != -kInfinity) return keep_below ? KeptPart() : KeptPart{bucket.count, limit};
  if (bucket.upper <= 0) return keep_below ? KeptPart{bucket.count, limit} : KeptPart();
  if (bucket.upper == kInfinity || limit < 0) return {};
  if (keep_below) return {bucket.count * limit / bucket.upper, limit / 2};
  return {bucket.count * (1 - limit / bucket.upper), (limit + bucket.upper) / 2};
}

KeptPart TrimBucket(const BoundedBucket& bucket, double limit, bool keep_below, bool is_linear) {
  if (keep_below ? bucket.upper <= limit : bucket.lower >= limit) {
    return {bucket.count, Midpoint(bucket.lower, bucket.upper, is_linear)};
  }
  if (!(bucket.lower < limit && limit < bucket.upper)) return {};
  if (std::isinf(bucket.lower) || std::isinf(bucket.upper)) {
    return TrimOpenBucket(bucket, limit, keep_below);
  }
  const double below = bucket.count * ShareBelow(bucket, limit, is_linear);
  if (keep_below) return {below, Midpoint(bucket.lower, limit, is_linear)};
  return {bucket.count - below, Midpoint(limit, bucket.upper, is_linear)};
}

}  // namespace

HistogramEstimate EstimateQuantile(const FloatHistogram& histogram, double quantile) {
  if (quantile < 0 || quantile > 1) return {std::copysign(kInfinity, quantile)};
  if (histogram.count == 0 || std::isnan(quantile)) return {kNotANumber};
  // Counting from the nearer end is more precise, but observations of NaN lie past the top.
  const bool has_nan = std::isnan(histogram.sum);
  const bool from_top = !has_nan && quantile >= 0.5;
  std::vector<BoundedBucket> buckets = AllBuckets(histogram);
  if (from_top) std::ranges::reverse(buckets);
  const double rank = (from_top ? 1 - quantile : quantile) * histogram.count;

  BoundedBucket bucket;
  double seen = 0;
  for (const BoundedBucket& next : buckets) {
    bucket = next;
    seen += next.count;
    if (next.count != 0 && seen >= rank) break;
  }
  if (!histogram.has_custom_buckets()) {
    if (bucket.lower < 0 && bucket.upper > 0) NarrowZeroBucket(histogram, bucket);
  } else if (bucket.lower == -kInfinity) {
    if (bucket.upper <= 0) return {bucket.upper};
    bucket.lower = 0;
  } else if (bucket.upper == kInfinity) {
    return {bucket.lower};
  }
  seen = std::min(seen, histogram.count);
  if (seen < rank) {
    return has_nan ? HistogramEstimate{kNotANumber, NanEffect::kResultIsNan}
                   : HistogramEstimate{bucket.upper};
  }
  const double inside = from_top ? seen - rank : rank - (seen - bucket.count);
  const bool is_linear = histogram.has_custom_buckets() || HoldsZero(bucket);
  const bool is_skewed = has_nan && TotalCount(buckets) < histogram.count;
  return {ValueAtShare(bucket, inside / bucket.count, is_linear),
          is_skewed ? NanEffect::kSkewedHigher : NanEffect::kNone};
}

HistogramEstimate EstimateFraction(const FloatHistogram& histogram, double lower, double upper) {
  if (histogram.count == 0 || std::isnan(lower) || std::isnan(upper)) return {kNotANumber};
  if (lower >= upper) return {0};
  const std::vector<BoundedBucket> buckets = AllBuckets(histogram);
  const double numbers = std::isnan(histogram.sum) ? TotalCount(buckets) : histogram.count;
  const double between = std::min(RankOf(histogram, buckets, upper), numbers) -
                         std::min(RankOf(histogram, buckets, lower), numbers);
  return {between / histogram.count,
          numbers < histogram.count ? NanEffect::kLeftOut : NanEffect::kNone};
}

double EstimateVariance(const FloatHistogram& histogram) {
  const double mean = histogram.sum / histogram.count;
  CompensatedSum squares;
  for (const BoundedBucket& bucket : AllBuckets(histogram)) {
    if (bucket.count == 0) continue;
    const double typical =
        histogram.has_custom_buckets() ? (bucket.upper + bucket.lower) / 2
        : HoldsZero(bucket)            ? 0
                            : std::copysign(std::sqrt(bucket.upper * bucket.lower), bucket.upper);
    squares.Add(bucket.count * (typical - mean) * (typical - mean));
  }
  return squares.total() / histogram.count;
}

void TrimHistogram(FloatHistogram& histogram, double limit, bool keep_below) {
  FloatHistogram trimmed = histogram;
  DropEmptyBuckets(trimmed);
  trimmed.count = trimmed.sum = 0;
  bool changed = false;
  const auto trim = [&](const BoundedBucket& bucket, bool is_linear) {
    const KeptPart kept = TrimBucket(bucket, limit, keep_below, is_linear);
    changed |= kept.count != bucket.count;
    trimmed.count += kept.count;
    trimmed.sum += kept.typical * kept.count;
    return kept.count;
  };
  for (IndexedCount& bucket : trimmed.positive) {
    bucket.count = trim(PositiveBucket(histogram, bucket), histogram.has_custom_buckets());
  }
  for (IndexedCount& bucket : trimmed.negative) {
    bucket.count = trim(NegativeBucket(histogram, bucket), false);
  }
  if (histogram.zero_count > 0) {
    BoundedBucket zero = {.lower = -histogram.zero_threshold,
                          .upper = histogram.zero_threshold,
                          .count = histogram.zero_count};
    NarrowZeroBucket(!trimmed.negative.empty(), !trimmed.positive.empty(), zero);
    // A zero bucket of no width is not below a limit of zero.
    if (keep_below && limit <= zero.lower) zero.lower = zero.upper = kInfinity;
    trimmed.zero_count = trim(zero, true);
  }
  DropEmptyBuckets(trimmed);
  if (changed) histogram = std::move(trimmed);
}

}  // namespace millrace::promql
