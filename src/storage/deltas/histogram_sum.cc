#include "storage/deltas/histogram_sum.h"

#include <algorithm>

namespace millrace::storage {
namespace {

using IndexedCount = std::pair<int64_t, HistogramCount>;

HistogramCount SumOfCounts(bool is_float, HistogramCount a, HistogramCount b) {
  return is_float ? ToBits(FromBits(a) + FromBits(b)) : a + b;
}

// Appends the buckets that are not empty, with the indices that they have after `halvings`.
void ListBuckets(const Buckets& side, int halvings, std::vector<IndexedCount>& out) {
  auto count = side.counts.begin();
  ForEachBucketIndex(side.spans, [&](int64_t index) {
    if (*count != 0) out.emplace_back(((index - 1) >> halvings) + 1, *count);
    ++count;
  });
}

// Returns false if two buckets are too far apart for a span's offset.
bool AddSide(const Buckets& delta, int delta_halvings, bool is_float, Buckets& total,
             int total_halvings) {
  if (delta_halvings == 0 && total_halvings == 0 && delta.spans == total.spans) {
    for (size_t i = 0; i < total.counts.size(); ++i)
      total.counts[i] = SumOfCounts(is_float, total.counts[i], delta.counts[i]);
    return true;
  }
  std::vector<IndexedCount> buckets;
  buckets.reserve(total.counts.size() + delta.counts.size());
  ListBuckets(total, total_halvings, buckets);
  const auto middle = static_cast<ptrdiff_t>(buckets.size());
  ListBuckets(delta, delta_halvings, buckets);
  std::ranges::inplace_merge(buckets, buckets.begin() + middle, {}, &IndexedCount::first);
  total.spans.clear();
  total.counts.clear();
  for (int64_t end = 0; const auto& [index, count] : buckets) {
    if (!total.counts.empty() && index < end) {
      total.counts.back() = SumOfCounts(is_float, total.counts.back(), count);
      continue;
    }
    if (!std::in_range<int32_t>(index - end)) return false;
    if (total.spans.empty() || index > end)
      total.spans.push_back({static_cast<int32_t>(index - end), 0});
    ++total.spans.back().length;
    total.counts.push_back(count);
    end = index + 1;
  }
  return true;
}

bool HasFilledBucket(const Histogram& histogram) {
  const auto is_filled = [](HistogramCount count) { return count != 0; };
  return std::ranges::any_of(histogram.positive.counts, is_filled) ||
         std::ranges::any_of(histogram.negative.counts, is_filled);
}

}  // namespace

bool AddToTotal(const Histogram& delta, Histogram& total) {
  if (delta.is_float != total.is_float || delta.zero_threshold != total.zero_threshold ||
      (delta.schema == kCustomBucketsSchema) != (total.schema == kCustomBucketsSchema) ||
      delta.custom_bounds != total.custom_bounds) {
    return false;
  }
  if (total.count == 0 && !HasFilledBucket(total)) {
    total.schema = delta.schema;
    total.positive = delta.positive;
    total.negative = delta.negative;
  } else if (HasFilledBucket(delta)) {  // An empty delta's scale says nothing.
    const int32_t schema = std::min(total.schema, delta.schema);
    for (const auto side : {&Histogram::positive, &Histogram::negative}) {
      if (!AddSide(delta.*side, delta.schema - schema, total.is_float, total.*side,
                   total.schema - schema)) {
        return false;
      }
    }
    total.schema = schema;
  }
  total.zero_count = SumOfCounts(total.is_float, total.zero_count, delta.zero_count);
  total.count = SumOfCounts(total.is_float, total.count, delta.count);
  total.sum = ToBits(FromBits(total.sum) + FromBits(delta.sum));
  return NormalizeHistogram(total).ok();
}

Histogram EmptyLike(const Histogram& like) {
  return {.is_float = like.is_float,
          .schema = like.schema,
          .zero_threshold = like.zero_threshold,
          .custom_bounds = like.custom_bounds};
}

double ObservationCount(const Histogram& histogram) {
  return histogram.is_float ? FromBits(histogram.count) : static_cast<double>(histogram.count);
}

}  // namespace millrace::storage
