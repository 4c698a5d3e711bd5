#include "promql/histogram/float_histogram.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "promql/engine/arithmetic.h"
#include "promql/parser/go_text.h"

namespace millrace::promql {
namespace {

// 2^(i/256), as the product of the roots of two that the bits of i select. This rounding gives
// exactly the bounds that Prometheus and its clients use, which are up to four ulps from the true
// ones.
constexpr std::array<double, 256> kPowersOfTwo = [] {
  constexpr double kRoots[] = {1.414213562373095,  1.189207115002721,  1.0905077326652577,
                               1.0442737824274138, 1.0218971486541166, 1.0108892860517005,
                               1.0054299011128027, 1.0027112750502025};
  std::array<double, 256> powers = {};
  for (size_t i = 0; i < powers.size(); ++i) {
    powers[i] = 1;
    for (size_t root = 0; root < std::size(kRoots); ++root) {
      if ((i & (128 >> root)) != 0) powers[i] *= kRoots[root];
    }
  }
  return powers;
}();

double ToCount(const Histogram& stored, HistogramCount count) {
  return stored.is_float ? FromBits(count) : static_cast<double>(count);
}

SparseBuckets ToSparse(const Histogram& stored, const Buckets& side) {
  SparseBuckets buckets;
  buckets.reserve(side.counts.size());
  int64_t index = 0;
  for (const BucketSpan& span : side.spans) {
    index += span.offset;
    for (uint32_t i = 0; i < span.length; ++i, ++index) {
      buckets.push_back({static_cast<int32_t>(std::clamp<int64_t>(index, -(1 << 30), 1 << 30)),
                         ToCount(stored, side.counts[buckets.size()])});
    }
  }
  return buckets;
}

size_t SpansAndBuckets(const SparseBuckets& buckets) {
  size_t spans = 0;
  for (size_t i = 0; i < buckets.size(); ++i) {
    spans += i == 0 || buckets[i].index != buckets[i - 1].index + 1;
  }
  return spans + buckets.size();
}

BoundedBucket ZeroBucket(const FloatHistogram& histogram) {
  return {-histogram.zero_threshold, histogram.zero_threshold, true, true, histogram.zero_count};
}

Buckets ToStoredBuckets(const SparseBuckets& sparse) {
  Buckets buckets;
  int32_t next_index = 0;
  for (const auto& [index, count] : sparse) {
    if (buckets.spans.empty() || index != next_index) buckets.spans.push_back({index - next_index});
    ++buckets.spans.back().length;
    buckets.counts.push_back(ToBits(count));
    next_index = index + 1;
  }
  return buckets;
}

}  // namespace

Histogram ToStoredHistogram(const FloatHistogram& computed) {
  Histogram stored = {.is_float = true,
                      .reset_hint = computed.reset_hint,
                      .schema = computed.schema,
                      .zero_threshold = ToBits(computed.zero_threshold),
                      .zero_count = ToBits(computed.zero_count),
                      .count = ToBits(computed.count),
                      .sum = ToBits(computed.sum),
                      .positive = ToStoredBuckets(computed.positive),
                      .negative = ToStoredBuckets(computed.negative)};
  for (const double bound : computed.custom_bounds) stored.custom_bounds.push_back(ToBits(bound));
  return stored;
}

FloatHistogram ToFloatHistogram(const Histogram& stored) {
  FloatHistogram histogram = {.reset_hint = stored.reset_hint,
                              .schema = stored.schema,
                              .zero_threshold = FromBits(stored.zero_threshold),
                              .zero_count = ToCount(stored, stored.zero_count),
                              .count = ToCount(stored, stored.count),
                              .sum = FromBits(stored.sum),
                              .positive = ToSparse(stored, stored.positive),
                              .negative = ToSparse(stored, stored.negative)};
  histogram.custom_bounds.resize(stored.custom_bounds.size());
  std::ranges::transform(stored.custom_bounds, histogram.custom_bounds.begin(), FromBits);
  return histogram;
}

double BucketBound(const FloatHistogram& histogram, int32_t index) {
  if (histogram.has_custom_buckets()) {
    if (index < 0) return -kInfinity;
    return index < std::ssize(histogram.custom_bounds) ? histogram.custom_bounds[index] : kInfinity;
  }
  const int64_t finest = int64_t{index} * (1 << (kMaxSchema - histogram.schema));
  // The last finite bucket ends at the largest double, and leaves the next one to infinity.
  if (finest == 1024 * 256) return std::numeric_limits<double>::max();
  return std::ldexp(kPowersOfTwo[finest & 255], std::clamp<int64_t>(finest >> 8, -2000, 2000));
}

BoundedBucket PositiveBucket(const FloatHistogram& histogram, IndexedCount bucket) {
  const bool is_custom = histogram.has_custom_buckets();
  const double upper = BucketBound(histogram, bucket.index);
  return {BucketBound(histogram, bucket.index - 1), upper, is_custom && bucket.index == 0,
          is_custom || upper > 0, bucket.count};
}

BoundedBucket NegativeBucket(const FloatHistogram& histogram, IndexedCount bucket) {
  const BoundedBucket mirror = PositiveBucket(histogram, bucket);
  return {-mirror.upper, -mirror.lower, mirror.upper_inclusive, false, bucket.count};
}

size_t SampleWeight(const FloatHistogram& histogram) {
  constexpr size_t kFixedWords = 22;
  return (kFixedWords + SpansAndBuckets(histogram.positive) + SpansAndBuckets(histogram.negative) +
          histogram.custom_bounds.size()) /
         2;
}

size_t MemoryBytes(const FloatHistogram& histogram) {
  constexpr size_t kBytesOfSharing = 64;  // The reference count and the allocator's headers.
  return sizeof(FloatHistogram) + kBytesOfSharing +
         sizeof(double) * histogram.custom_bounds.capacity() +
         sizeof(IndexedCount) * (histogram.positive.capacity() + histogram.negative.capacity());
}

std::vector<BoundedBucket> AllBuckets(const FloatHistogram& histogram) {
  const double threshold = histogram.zero_threshold;
  std::vector<BoundedBucket> all;
  all.reserve(histogram.negative.size() + 1 + histogram.positive.size());
  for (const IndexedCount bucket : histogram.negative) {
    BoundedBucket& added = all.emplace_back(NegativeBucket(histogram, bucket));
    if (added.upper < 0) added.upper = std::min(added.upper, -threshold);
  }
  std::ranges::reverse(all);
  if (histogram.zero_count > 0) all.push_back(ZeroBucket(histogram));
  for (const IndexedCount bucket : histogram.positive) {
    BoundedBucket& added = all.emplace_back(PositiveBucket(histogram, bucket));
    if (added.lower > 0) added.lower = std::max(added.lower, threshold);
  }
  return all;
}

std::string FormatHistogram(const FloatHistogram& histogram) {
  std::string text =
      Cat("{count:", GoGeneralFloat(histogram.count), ", sum:", GoGeneralFloat(histogram.sum));
  const auto append = [&text](const BoundedBucket& bucket) {
    if (bucket.count == 0) return;
    text += Cat(bucket.lower_inclusive ? ", [" : ", (", GoGeneralFloat(bucket.lower), ",",
                GoGeneralFloat(bucket.upper),
                bucket.upper_inclusive ? "]:" : "):", GoGeneralFloat(bucket.count));
  };
  for (size_t i = histogram.negative.size(); i-- > 0;) {
    append(NegativeBucket(histogram, histogram.negative[i]));
  }
  append(ZeroBucket(histogram));
  for (const IndexedCount bucket : histogram.positive) append(PositiveBucket(histogram, bucket));
  return text + "}";
}

}  // namespace millrace::promql
