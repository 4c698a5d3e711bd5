#include "remote/read/chunk_cutter.h"

namespace millrace::remote {

void ChunkCutter::Append(storage::SampleBatchView batch, Emit emit) {
  if (start_times_ == ChunkStarts::kDropped) batch.start_times = {};
  if (!batch.values.empty()) {
    while (!histograms_.empty()) emit(histograms_.Take());
    while (!batch.empty()) {
      const size_t taken = AppendFloats(batch);
      batch = batch.Slice(taken, batch.size() - taken);
      if (!batch.empty()) Finish(emit);
    }
  }
  for (size_t i = 0; i < batch.histograms.size(); ++i) {
    const Histogram& histogram = batch.histograms[i];
    if (histograms_.empty() || !histograms_.Accepts(histogram)) Finish(emit);
    histograms_.Add(batch.times[i], histogram,
                    batch.start_times.empty() ? kNoStartTime : batch.start_times[i]);
    while (histograms_.HasFullChunk()) emit(histograms_.Take());
  }
}

void ChunkCutter::Finish(Emit emit) {
  if (!floats_.empty()) emit(floats_.Take());
  if (!floats_with_starts_.empty()) emit(floats_with_starts_.Take());
  while (!histograms_.empty()) emit(histograms_.Take());
}

// Returns how many samples went into the open chunk, or into a new one if none was open.
size_t ChunkCutter::AppendFloats(const storage::SampleBatchView& batch) {
  const std::span<const Timestamp> starts = batch.start_times;
  const auto has_start = [](Timestamp start) { return start != kNoStartTime; };
  if (!floats_with_starts_.empty() ||
      (floats_.empty() && !starts.empty() && has_start(starts[0]))) {
    return floats_with_starts_.Append(batch.times, batch.values, starts);
  }
  const size_t plain =
      starts.empty() ? batch.size() : std::ranges::find_if(starts, has_start) - starts.begin();
  return floats_.Append(batch.times.first(plain), batch.values);
}

}  // namespace millrace::remote
