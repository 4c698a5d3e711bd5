#pragma once

#include <memory>
#include <span>
#include <string>

#include "block/chunk_writer.h"
#include "block/index_writer.h"
#include "block/series_encoder.h"
#include "block/summary/summary_writer.h"

namespace millrace::block {

// Makes a block of what encoders have prepared: see series_encoder.h. In all else it is like a
// BlockWriter.
class BlockAssembler {
 public:
  static absl::StatusOr<std::unique_ptr<BlockAssembler>> Create(io::FileSystem& fs,
                                                                const std::string& path);
  explicit BlockAssembler(PageWriter file)
      : file_(std::move(file)), pages_(file_), chunks_(pages_), summaries_(pages_) {}

  // Empties `series`. A series may go on in the next call. The pages that this fills are appended
  // to `to_pack`, for the caller to pack while another thread has the assembler.
  absl::Status Take(EncodedSeries& series, QueuedPages& to_pack);
  absl::Status WritePackedPages() { return pages_.WritePacked(); }

  // Formats the labels of the series that was started last, for messages.
  std::string FormatSeries() const { return index_.FormatSeries(); }
  size_t peak_bytes() const;
  absl::StatusOr<BlockStats> Finish(std::span<const MetricMetadata> metadata,
                                    std::string_view origin, RunTasks run);

 private:
  struct OpenSeries {
    uint64_t sample_bytes = 0;
    uint64_t exemplar_bytes = 0;
    TimeRange range = TimeRange::Empty();
  };

  absl::Status TakeLabels(ByteReader& in, EncodedSeries& series);
  void TakeChunk(ByteReader& in);
  void EndSeries();

  PageWriter file_;
  PageQueue pages_;
  ChunkWriter chunks_;
  SummaryWriter summaries_;
  IndexWriter index_;
  OpenSeries series_;
  BlockStats stats_;
  Buffer<uint32_t> row_;
};

}  // namespace millrace::block
