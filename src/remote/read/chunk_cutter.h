#pragma once

#include <absl/functional/function_ref.h>

#include "codec/prometheus/histogram.h"
#include "codec/prometheus/xor.h"
#include "codec/prometheus/xor2.h"
#include "storage/read.h"

namespace millrace::remote {

// Start timestamps need encodings 4 to 6, which only recent readers know.
enum class ChunkStarts { kDropped, kKept };

// Encodes a series' samples as Prometheus chunks, cut by the rules in docs/remote-read.md. The
// reset hints must come from ResetHints::kDerived. The result does not depend on how the samples
// are split into batches.
class ChunkCutter {
 public:
  using Emit = absl::FunctionRef<void(const codec::PromChunkView&)>;

  static constexpr size_t kFullFloatBytes = 1005;
  static constexpr size_t kFullHistogramBytes = 1024;
  static constexpr size_t kFullHistogramSamples = 10;

  explicit ChunkCutter(ChunkStarts start_times = ChunkStarts::kDropped)
      : start_times_(start_times) {}

  // Emits the chunks that `batch` completes.
  void Append(storage::SampleBatchView batch, Emit emit);

  // Emits the rest. The cutter is then ready for another series.
  void Finish(Emit emit);

 private:
  size_t AppendFloats(const storage::SampleBatchView& batch);

  const ChunkStarts start_times_;
  // At most one of these has a chunk open.
  codec::XorChunkEncoder floats_{kFullFloatBytes};
  codec::Xor2ChunkEncoder floats_with_starts_{kFullFloatBytes};
  codec::HistogramChunkEncoder histograms_{kFullHistogramBytes, kFullHistogramSamples};
};

}  // namespace millrace::remote
