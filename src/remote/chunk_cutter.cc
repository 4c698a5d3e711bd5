#include "remote/chunk_cutter.h"

namespace millrace {

void ChunkCutter::Append(const SampleBatchView& batch, Emit emit) {
  if (!batch.values.empty()) UseEncoding(PromEncoding::kXor, emit);
  for (size_t done = 0; done < batch.values.size();) {
    done += floats_.Append(batch.times.subspan(done), batch.values.subspan(done));
    if (done < batch.size()) emit(floats_.Take());
  }
  for (size_t i = 0; i < batch.histograms.size(); ++i) {
    const Histogram& histogram = batch.histograms[i];
    UseEncoding(histogram.is_float ? PromEncoding::kFloatHistogram : PromEncoding::kHistogram,
                emit);
    if (!histograms_.Accepts(histogram)) Finish(emit);
    histograms_.Add(batch.times[i], histogram);
    while (histograms_.HasFullChunk()) emit(histograms_.Take());
  }
}

void ChunkCutter::Finish(Emit emit) {
  if (!floats_.empty()) emit(floats_.Take());
  while (!histograms_.empty()) emit(histograms_.Take());
}

// The rules for value types and for start timestamps are one: a sample that needs another encoding
// starts a chunk. No encoding that goes out holds start timestamps, so none is chosen for them.
void ChunkCutter::UseEncoding(PromEncoding encoding, Emit emit) {
  if (std::exchange(encoding_, encoding) != encoding) Finish(emit);
}

}  // namespace millrace
