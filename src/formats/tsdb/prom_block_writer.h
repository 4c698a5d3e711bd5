#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/byte_stream.h"
#include "base/clock.h"
#include "formats/tsdb/prom_files.h"
#include "formats/tsdb/prom_meta.h"
#include "remote/read/chunk_cutter.h"

namespace millrace::formats {

// Prometheus's shortest block. It compacts them into spans of 3, 9, 27 and more times this.
inline constexpr int64_t kPromBlockUnitMs = 2 * kHourMs;

struct PromBlockOptions {
  // A block lies between two multiples of this, counted from the Unix epoch.
  int64_t duration_ms = kPromBlockUnitMs;
  remote::ChunkStarts start_times = remote::ChunkStarts::kDropped;
  uint64_t segment_bytes = 512 << 20;
  size_t buffer_bytes = 8 << 20;  // For all blocks together, and for postings.
};

// Writes series of any time span as Prometheus blocks, in one pass. Until Finish() the blocks have
// names that Prometheus takes for unfinished, and destroying the writer removes them. After an
// error it may only be destroyed.
class PromBlockWriter {
 public:
  // `fs` and `clock` must outlive the writer. `dir` is made if it is missing.
  PromBlockWriter(io::FileSystem& fs, const Clock& clock, std::string dir,
                  PromBlockOptions options);
  ~PromBlockWriter();

  // Series come in label order, and their samples in time order, or it returns InvalidArgument.
  // Histograms must be valid, and their reset hints derived.
  absl::Status Append(LabelsView labels, storage::SampleBatchView batch);

  // Appends all that a stream in the "chunks" format holds.
  absl::Status AppendFrames(ByteSource& in);

  // Makes the blocks durable, and returns them by time.
  absl::StatusOr<std::vector<PromBlockMeta>> Finish();

  // How many samples have lost their start timestamp.
  uint64_t dropped_start_times() const { return dropped_start_times_; }

 private:
  struct Block;

  absl::Status UseBlockAt(Timestamp time);
  void AddChunk(const codec::PromChunkView& chunk);
  absl::Status EndSeriesInBlock();
  absl::Status Complete(Block& block);

  io::FileSystem& fs_;
  const Clock& clock_;
  const std::string dir_;
  const PromBlockOptions options_;
  std::map<Timestamp, std::unique_ptr<Block>> blocks_;  // By the end of their spans.
  size_t buffered_bytes_ = 0;
  uint64_t dropped_start_times_ = 0;

  // The current series, in the current block.
  Labels labels_;
  Timestamp last_time_ = 0;
  Block* block_ = nullptr;
  std::vector<PromChunkRef> chunks_;
  remote::ChunkCutter cutter_;
  size_t uncut_samples_ = 0;
};

}  // namespace millrace::formats
