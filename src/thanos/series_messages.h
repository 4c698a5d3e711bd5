#pragma once

#include <string_view>

#include <absl/functional/function_ref.h>

#include "base/buffer.h"
#include "remote/read/chunk_cutter.h"

namespace millrace::thanos {

// Takes the next message of a stream, and may block. An error ends the read with that error.
using MessageWriter = absl::FunctionRef<absl::Status(std::string_view message)>;

// Turns series into thanos.SeriesResponse messages of up to `batch_size` series. A message closes
// at about kFullBytes, and a long series then goes on in the next, under the same labels.
class SeriesMessages {
 public:
  static constexpr size_t kFullBytes = 1 << 20;

  SeriesMessages(size_t batch_size, MessageWriter write) : batch_size_(batch_size), write_(write) {}

  void StartSeries(LabelsView labels);
  absl::Status Append(const storage::SampleBatchView& samples);
  absl::Status EndSeries();
  // Writes the last batch.
  absl::Status Finish();

  size_t capacity() const { return series_.capacity() + batch_.capacity() + message_.capacity(); }

 private:
  void AddChunk(const codec::PromChunkView& chunk);
  void CloseEntry();
  void WriteBatched();

  const size_t batch_size_;
  const MessageWriter write_;
  absl::Status status_;  // Of the first write that failed.
  remote::ChunkCutter cutter_;
  ByteBuffer series_;  // The open series' labels, then its chunks.
  size_t label_bytes_ = 0;
  ByteBuffer batch_;
  size_t batched_ = 0;
  ByteBuffer message_;
};

}  // namespace millrace::thanos
