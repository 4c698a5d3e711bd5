#pragma once

#include <cstdint>
#include <vector>

#include "base/status.h"
#include "model/value.h"

namespace millrace::inline model {

// The values are those of remote write.
enum class ResetHint : uint8_t { kUnknown = 0, kReset = 1, kNoReset = 2, kGauge = 3 };

inline constexpr int32_t kCustomBucketsSchema = -53;
inline constexpr int32_t kMinSchema = -4;
inline constexpr int32_t kMaxSchema = 8;

// `length` consecutive buckets. `offset` is the gap after the previous span, or for the first span
// the index of its first bucket.
struct BucketSpan {
  int32_t offset = 0;
  uint32_t length = 0;

  friend bool operator==(const BucketSpan&, const BucketSpan&) = default;
};

// Calls visit(index) for each bucket that `spans` cover, in order.
template <typename Visit>
void ForEachBucketIndex(const std::vector<BucketSpan>& spans, Visit visit) {
  int64_t index = 0;
  for (const BucketSpan& span : spans) {
    index += span.offset;
    for (uint32_t i = 0; i < span.length; ++i) visit(index++);
  }
}

// An integer, or a double's bits in a float histogram.
using HistogramCount = uint64_t;

// The positive or the negative buckets of a histogram.
struct Buckets {
  std::vector<BucketSpan> spans;
  std::vector<HistogramCount> counts;  // Absolute, not deltas.

  friend bool operator==(const Buckets&, const Buckets&) = default;
};

// A native histogram exactly as it was received, empty buckets and spans included. Equality
// compares bits, so NaN equals NaN.
struct Histogram {
  bool is_float = false;
  ResetHint reset_hint = ResetHint::kUnknown;
  int32_t schema = 0;
  FloatBits zero_threshold = 0;
  HistogramCount zero_count = 0;
  HistogramCount count = 0;
  FloatBits sum = 0;
  Buckets positive;
  Buckets negative;
  std::vector<FloatBits> custom_bounds;

  bool is_stale() const { return sum == kStaleMarker; }

  friend bool operator==(const Histogram&, const Histogram&) = default;
};

// Whether both have the same bucket bounds and the same spans.
inline bool HaveOneLayout(const Histogram& a, const Histogram& b) {
  return a.schema == b.schema && a.zero_threshold == b.zero_threshold &&
         a.positive.spans == b.positive.spans && a.negative.spans == b.negative.spans &&
         a.custom_bounds == b.custom_bounds;
}

// Applies Prometheus's rules to a received histogram. Schemas 9 to 52 are reduced to 8; anything
// else that is not valid gives InvalidArgument with the cause.
absl::Status NormalizeHistogram(Histogram& histogram);

// Whether `next` follows `previous` with no counter reset: both have the same type, schema, zero
// threshold and bounds, neither is a gauge, `next` has no reset hint, and no count decreased. A
// stale marker continues any counter of its type, and only another stale marker continues a marker.
bool Continues(const Histogram& previous, const Histogram& next);

}  // namespace millrace::inline model
