#include "storage/dedup/histogram_increase.h"

#include <cmath>

#include "storage/deltas/histogram_sum.h"

namespace millrace::storage {
namespace {

// Moves the buckets that end at or below `threshold` into the zero bucket.
void WidenZeroBucket(FloatBits threshold, Histogram& histogram) {
  constexpr double kRounding = 1 + 1e-12;
  if (!(FromBits(threshold) > FromBits(histogram.zero_threshold)) ||
      histogram.schema == kCustomBucketsSchema) {
    return;
  }
  histogram.zero_threshold = threshold;
  for (Buckets* side : {&histogram.positive, &histogram.negative}) {
    auto count = side->counts.begin();
    ForEachBucketIndex(side->spans, [&](int64_t index) {
      const double end = std::exp2(std::ldexp(static_cast<double>(index), -histogram.schema));
      if (end <= FromBits(threshold) * kRounding) {
        histogram.zero_count =
            ToBits(FromBits(histogram.zero_count) + FromBits(std::exchange(*count, 0)));
      }
      ++count;
    });
  }
}

}  // namespace

Histogram ScaledHistogram(const Histogram& histogram, double factor) {
  Histogram scaled = histogram;
  const auto scale = [&](HistogramCount& count) {
    const double number = histogram.is_float ? FromBits(count) : static_cast<double>(count);
    count = ToBits(number * factor + 0.0);  // An empty bucket must not become -0.
  };
  scale(scaled.count);
  scale(scaled.zero_count);
  for (Buckets* side : {&scaled.positive, &scaled.negative}) {
    for (HistogramCount& count : side->counts) scale(count);
  }
  scaled.sum = ToBits(FromBits(histogram.sum) * factor);
  scaled.is_float = true;
  scaled.reset_hint = ResetHint::kUnknown;
  return scaled;
}

std::optional<Histogram> HistogramIncrease(const Histogram& before, const Histogram& after) {
  if (after.reset_hint == ResetHint::kReset || after.schema > before.schema ||
      FromBits(after.zero_threshold) < FromBits(before.zero_threshold)) {
    return std::nullopt;
  }
  Histogram increase = ScaledHistogram(after, 1);
  if (!AddIncrease(ScaledHistogram(before, -1), increase)) return std::nullopt;  // A count fell.
  return increase;
}

bool AddIncrease(Histogram increase, Histogram& total) {
  WidenZeroBucket(increase.zero_threshold, total);
  WidenZeroBucket(total.zero_threshold, increase);
  return AddToTotal(increase, total);
}

}  // namespace millrace::storage
