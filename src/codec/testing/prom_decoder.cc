#include "codec/testing/prom_decoder.h"

#include <stdexcept>

#include "codec/prometheus/decoder.h"

namespace millrace::codec {
namespace {

Buckets FilledBuckets(const Buckets& side) {
  Buckets filled;
  int64_t gap = 0;
  auto count = side.counts.begin();
  for (const BucketSpan& span : side.spans) {
    gap += span.offset;
    for (uint32_t i = 0; i < span.length; ++i, ++count) {
      if (*count == 0) {
        ++gap;
        continue;
      }
      filled.spans.push_back({static_cast<int32_t>(std::exchange(gap, 0)), 1});
      filled.counts.push_back(*count);
    }
  }
  return filled;
}

}  // namespace

std::vector<PromSample> DecodePromChunk(PromEncoding encoding, std::string_view bytes) {
  std::vector<PromSample> samples;
  const absl::Status status =
      PromChunkDecoder().Decode(encoding, bytes, [&](const PromSamplesView& view) {
        for (size_t i = 0; i < view.times.size(); ++i) {
          PromSample& sample = samples.emplace_back(PromSample{.time = view.times[i]});
          if (!view.values.empty()) sample.value = view.values[i];
          if (!view.histograms.empty()) sample.histogram = view.histograms[i];
          if (!view.start_times.empty()) sample.start = view.start_times[i];
        }
        return absl::OkStatus();
      });
  if (!status.ok()) throw std::runtime_error(status.ToString());
  if (!samples.empty() && samples[0].histogram &&
      samples[0].histogram->reset_hint != ResetHint::kGauge) {
    samples[0].histogram->reset_hint = ResetHint::kUnknown;
  }
  return samples;
}

Histogram ChunkEssence(Histogram histogram) {
  if (histogram.is_stale()) return {.is_float = histogram.is_float, .sum = kStaleMarker};
  if (histogram.reset_hint != ResetHint::kGauge) histogram.reset_hint = ResetHint::kUnknown;
  histogram.positive = FilledBuckets(histogram.positive);
  histogram.negative = FilledBuckets(histogram.negative);
  return histogram;
}

}  // namespace millrace::codec
