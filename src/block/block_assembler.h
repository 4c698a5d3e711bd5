#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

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
  explicit BlockAssembler(PageWriter pages)
      : pages_(std::move(pages)), chunks_(pages_), summaries_(pages_) {}

  // The same as a record of labels.
  absl::Status StartSeries(LabelsView labels);
  // Empties `series`. A series may go on in the next call.
  absl::Status Take(EncodedSeries& series);

  // Formats the labels of the series that was started last, for messages.
  std::string FormatSeries() const { return index_.FormatSeries(); }
  size_t peak_bytes() const;
  absl::StatusOr<BlockStats> Finish(std::span<const MetricMetadata> metadata,
                                    std::string_view origin);

 private:
  struct OpenSeries {
    uint64_t sample_bytes = 0;
    uint64_t exemplar_bytes = 0;
    TimeRange range = TimeRange::Empty();
  };

  absl::Status TakeChunk(ByteReader& in);
  absl::Status EndSeries();

  PageWriter pages_;
  ChunkWriter chunks_;
  SummaryWriter summaries_;
  IndexWriter index_;
  OpenSeries series_;
  BlockStats stats_;
  std::vector<LabelView> labels_;
};

}  // namespace millrace::block
