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

// What is left of a histogram in any chunk: no hint but gauge, no empty bucket, one span for each
// bucket, and of a stale marker only its type.
Histogram ChunkEssence(Histogram histogram);

}  // namespace millrace::codec
