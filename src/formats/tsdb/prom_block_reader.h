#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "codec/prometheus/chunk.h"
#include "formats/tsdb/prom_files.h"
#include "model/labels.h"

namespace millrace::formats {

// Reads a Prometheus block, series by series, and checks all that it reads. It holds the block's
// symbols and tombstones, one series' entry and one chunk. Damage is DataLoss with the place.
class PromBlockReader {
 public:
  // `fs` must outlive the reader.
  static absl::StatusOr<std::unique_ptr<PromBlockReader>> Open(io::FileSystem& fs, std::string dir);

  // False at the end.
  absl::StatusOr<bool> NextSeries();

  // Where the current series lies in the index. After SeekTo() it, that series is the next.
  uint64_t series_offset() const { return series_offset_; }
  void SeekTo(uint64_t series_offset) { next_offset_ = std::max(series_offset, series_start_); }

  // How much of the series has been passed, from 0 to 1.
  double progress() const;

  // Of the current series.
  LabelsView labels() const { return labels_; }
  std::span<const PromChunkRef> chunks() const { return chunks_; }
  std::span<const TimeRange> deleted() const { return deleted_; }

  // Valid until the next call.
  absl::StatusOr<codec::PromChunkView> ReadChunk(const PromChunkRef& ref);

 private:
  struct Tombstone {
    uint64_t series;
    TimeRange range;
  };

  PromBlockReader(io::FileSystem& fs, std::string dir, FileWindow index)
      : fs_(fs), dir_(std::move(dir)), index_(std::move(index)) {}

  absl::Status ReadSections();
  absl::Status ReadSymbols(uint64_t offset);
  absl::Status ReadTombstones();
  bool ParseSeries(std::string_view entry);

  io::FileSystem& fs_;
  const std::string dir_;
  FileWindow index_;
  std::string symbol_table_;
  std::vector<uint32_t> symbol_offsets_;
  std::vector<Tombstone> tombstones_;  // By series.
  uint64_t series_start_ = 0;
  uint64_t series_end_ = 0;
  uint64_t series_offset_ = 0;
  uint64_t next_offset_ = 0;
  std::vector<LabelView> labels_;
  std::vector<PromChunkRef> chunks_;
  std::vector<TimeRange> deleted_;
  std::optional<FileWindow> segment_;
  uint64_t segment_number_ = 0;
};

}  // namespace millrace::formats
