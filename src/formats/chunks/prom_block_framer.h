#pragma once

#include "formats/chunks/prom_frames.h"
#include "formats/chunks/relabeling.h"
#include "formats/tsdb/prom_block_reader.h"
#include "remote/read/chunk_framer.h"

namespace millrace::formats {

// A place between two chunks of a block.
struct PromBlockPosition {
  uint64_t series_offset = 0;
  uint64_t chunk = 0;
};

// Turns a block into bodies of the "chunks" format. A chunk goes out as it is stored, unless a
// tombstone touches it.
class PromBlockFramer {
 public:
  struct Piece {
    std::string_view frames;  // Valid until the next call.
    uint64_t samples = 0;
    PromBlockPosition next;  // Where a new framer would resume.
    bool is_last = false;
    // An unreadable chunk is skipped. An unreadable index ends the block.
    uint64_t unreadable_chunks = 0;
    absl::Status damage;  // The first error of either kind.
  };

  // `reader` must outlive the framer.
  PromBlockFramer(PromBlockReader& reader, Relabeler relabeler, PromBlockPosition start);

  // Returns the next request body. It ends once it has `samples` samples or a few megabytes.
  Piece Next(uint64_t samples);

 private:
  absl::Status AddChunk(const PromChunkRef& ref);
  absl::Status AddUndeleted(const storage::SampleBatchView& batch);

  PromBlockReader& reader_;
  Relabeler relabeler_;
  remote::ChunkFramer framer_{0, kPromFrameBytes, remote::ChunkStarts::kKept};
  codec::PromChunkDecoder decoder_;
  std::vector<LabelView> labels_;
  Histogram histogram_;
  bool in_series_ = false;
  uint64_t chunk_;
  uint64_t samples_ = 0;
};

}  // namespace millrace::formats
