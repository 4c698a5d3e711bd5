#pragma once

// Prometheus's chunks as lists of samples, for tests.

#include <optional>
#include <vector>

#include "codec/prometheus/chunk.h"
#include "model/histogram.h"

namespace millrace::codec {

struct PromSample {
  Timestamp time = 0;
  FloatBits value = 0;
  std::optional<Histogram> histogram;
  Timestamp start = kNoStartTime;

  friend bool operator==(const PromSample&, const PromSample&) = default;
};

// Hints are as Prometheus reports them: gauge, or else unknown for the first sample and "no reset"
// for the others. Throws if the chunk is broken.
std::vector<PromSample> DecodePromChunk(PromEncoding encoding, std::string_view bytes);

// Reduces a histogram to what every chunk encoding preserves: no hint except gauge, no empty
// buckets, one span for each bucket, and only the type of a stale marker.
Histogram ChunkEssence(Histogram histogram);

}  // namespace millrace::codec
