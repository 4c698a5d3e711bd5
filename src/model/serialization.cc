#include "model/serialization.h"

#include <algorithm>

#include "base/text.h"
#include "model/histogram_packing.h"

namespace millrace::inline model {
namespace {

void PackBuckets(const Buckets& buckets, bool is_float, ByteBuffer& out) {
  PutVarint(out, buckets.spans.size());
  for (const BucketSpan& span : buckets.spans) {
    PutSigned(out, span.offset);
    PutVarint(out, span.length);
  }
  HistogramCount neighbour = 0;
  for (const HistogramCount count : buckets.counts) {
    PutVarint(out, CountChange(is_float, std::exchange(neighbour, count), count));
  }
}

void UnpackBuckets(ByteReader& in, bool is_float, Buckets& buckets) {
  buckets.spans.resize(in.Count());
  uint64_t total = 0;
  for (BucketSpan& span : buckets.spans) {
    span.offset = static_cast<int32_t>(in.Signed());
    span.length = static_cast<uint32_t>(in.Varint());
    total += span.length;
  }
  if (total > in.remaining()) in.Fail();
  if (!in.ok()) buckets.spans.clear();
  buckets.counts.resize(in.ok() ? total : 0);
  HistogramCount neighbour = 0;
  for (HistogramCount& count : buckets.counts) {
    count = neighbour = ChangedCount(is_float, neighbour, in.Varint());
  }
}

}  // namespace

void PackLabels(LabelsView labels, ByteBuffer& out) {
  PutVarint(out, labels.size());
  for (const LabelView& label : labels) {
    PutString(out, label.name);
    PutString(out, label.value);
  }
}

void UnpackLabels(ByteReader& in, std::vector<LabelView>& out) {
  out.resize(in.Count());
  for (LabelView& label : out) label = {in.String(), in.String()};
}

void UnpackCanonicalLabels(ByteReader& in, std::vector<LabelView>& out) {
  UnpackLabels(in, out);
  std::string_view before;
  for (const auto& [name, value] : out) {
    if (name <= before || value.empty() || !IsValidUtf8(name) || !IsValidUtf8(value)) in.Fail();
    before = name;
  }
}

void PackMetadata(const MetadataView& metadata, ByteBuffer& out) {
  PutString(out, metadata.family);
  PutFixed(out, metadata.type);
  PutString(out, metadata.help);
  PutString(out, metadata.unit);
}

MetricMetadata UnpackMetadata(ByteReader& in) {
  MetricMetadata entry = {std::string(in.String()), in.Fixed<MetricType>(),
                          std::string(in.String()), std::string(in.String())};
  if (entry.type > MetricType::kStateSet || !IsValidUtf8(entry.family) ||
      !IsValidUtf8(entry.help) || !IsValidUtf8(entry.unit)) {
    in.Fail();
  }
  return entry;
}

void PackHistogram(const Histogram& histogram, ByteBuffer& out) {
  const bool is_float = histogram.is_float;
  PutFixed<uint8_t>(out,
                    static_cast<uint8_t>(histogram.reset_hint) | (is_float ? kPackedFloat : 0));
  PutVarint(out, CountChange(is_float, 0, histogram.count));
  PutVarint(out, CountChange(is_float, 0, histogram.zero_count));
  PutFixed(out, histogram.sum);
  PutSigned(out, histogram.schema);
  PutVarint(out, __builtin_bswap64(histogram.zero_threshold));
  PutVarint(out, histogram.custom_bounds.size());
  for (const FloatBits bound : histogram.custom_bounds) PutVarint(out, __builtin_bswap64(bound));
  PackBuckets(histogram.positive, is_float, out);
  PackBuckets(histogram.negative, is_float, out);
}

void UnpackHistogram(ByteReader& in, Histogram& histogram) {
  const auto flags = in.Fixed<uint8_t>();
  const bool is_float = (flags & kPackedFloat) != 0;
  histogram.is_float = is_float;
  histogram.reset_hint = static_cast<ResetHint>(flags & kPackedHintMask);
  if ((flags & ~(kPackedHintMask | kPackedFloat)) != 0) return in.Fail();
  histogram.count = ChangedCount(is_float, 0, in.Varint());
  histogram.zero_count = ChangedCount(is_float, 0, in.Varint());
  histogram.sum = in.Fixed<FloatBits>();
  histogram.schema = static_cast<int32_t>(in.Signed());
  histogram.zero_threshold = __builtin_bswap64(in.Varint());
  histogram.custom_bounds.resize(in.Count());
  for (FloatBits& bound : histogram.custom_bounds) bound = __builtin_bswap64(in.Varint());
  UnpackBuckets(in, is_float, histogram.positive);
  UnpackBuckets(in, is_float, histogram.negative);
}

}  // namespace millrace::inline model
