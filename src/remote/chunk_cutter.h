#pragma once

#include <absl/functional/function_ref.h>

#include "codec/prom_histogram.h"
#include "codec/prom_xor.h"
#include "storage/read.h"

namespace millrace {

// Turns a series' samples into Prometheus's chunks, by the cut rules in docs/remote-read.md. The
// samples' reset hints must be derived ones. Where batches end makes no difference.
class ChunkCutter {
 public:
  using Emit = absl::FunctionRef<void(const PromChunkView&)>;

  static constexpr size_t kFullFloatBytes = 1005;
  static constexpr size_t kFullHistogramBytes = 1024;
  static constexpr size_t kFullHistogramSamples = 10;

  // Emits the chunks that `batch` completes.
  void Append(const SampleBatchView& batch, Emit emit);

  // Emits the rest. The cutter is then ready for another series.
  void Finish(Emit emit);

 private:
  void UseEncoding(PromEncoding encoding, Emit emit);

  PromEncoding encoding_ = PromEncoding::kXor;
  XorChunkEncoder floats_{kFullFloatBytes};
  HistogramChunkEncoder histograms_{kFullHistogramBytes, kFullHistogramSamples};
};

}  // namespace millrace
