#pragma once

#include <string_view>

#include "base/buffer.h"
#include "remote/read/chunk_cutter.h"

namespace millrace::remote {

// Turns series into the frames of a streamed reply: one for each series that has a sample, and more
// only where a chunk would take a frame past `max_frame_bytes`.
class ChunkFramer {
 public:
  ChunkFramer(size_t query_index, size_t max_frame_bytes, ChunkStarts start_times)
      : query_index_(query_index), max_frame_bytes_(max_frame_bytes), cutter_(start_times) {}

  // `labels` are read for a series' first batch only.
  void Append(LabelsView labels, const storage::SampleBatchView& batch);
  // Passes on a chunk that is already encoded, after whatever was appended before it.
  void AppendChunk(LabelsView labels, const codec::PromChunkView& chunk);
  void EndSeries();

  // The frames that are complete.
  std::string_view frames() const { return frames_.view(); }
  void ClearFrames() { frames_.clear(); }

  // The size of the complete frames and the open one.
  size_t held_bytes() const { return frames_.size() + series_.size(); }
  size_t capacity() const { return frames_.capacity() + series_.capacity(); }

 private:
  void StartSeries(LabelsView labels);
  void AddChunk(const codec::PromChunkView& chunk);
  size_t PayloadSize(size_t series_bytes) const;
  void CloseFrame();

  const size_t query_index_;
  const size_t max_frame_bytes_;
  ChunkCutter cutter_;
  bool in_series_ = false;
  ByteBuffer series_;  // The open frame's labels, then its chunks.
  size_t label_bytes_ = 0;
  ByteBuffer frames_;
};

}  // namespace millrace::remote
