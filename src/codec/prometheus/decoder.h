#pragma once

#include <span>
#include <string_view>

#include <absl/functional/function_ref.h>

#include "base/buffer.h"
#include "base/status.h"
#include "codec/prometheus/chunk.h"
#include "model/histogram.h"

namespace millrace::codec {

// The samples of one chunk, in the chunk's order. Each other column is empty or as long as `times`.
struct PromSamplesView {
  std::span<const Timestamp> times;
  std::span<const FloatBits> values;
  std::span<const Histogram> histograms;
  std::span<const Timestamp> start_times;
};

// The number of samples that a chunk's header claims.
size_t PromChunkSamples(PromEncoding encoding, std::string_view bytes);

// Reads all six of Prometheus's chunk encodings. Safe on any bytes, and its memory is proportional
// to the chunk's size. Reuses its buffers.
class PromChunkDecoder {
 public:
  // The view is valid during the call. An error ends the decoding with that error.
  using Visit = absl::FunctionRef<absl::Status(const PromSamplesView&)>;

  // Visits floats all at once, and histograms one at a time. Returns DataLoss for a broken chunk or
  // an unknown encoding, perhaps after some histograms. It checks neither the order of times nor
  // that a histogram is valid. A counter's first hint is the header's, and the rest are "no reset".
  absl::Status Decode(PromEncoding encoding, std::string_view bytes, Visit visit);

 private:
  absl::Status DecodeFloats(PromEncoding encoding, std::string_view bytes, Visit visit);

  Buffer<Timestamp> times_;
  Buffer<FloatBits> values_;
  Buffer<Timestamp> start_times_;
};

}  // namespace millrace::codec
