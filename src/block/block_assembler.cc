#include "block/block_assembler.h"

#include "model/serialization.h"

namespace millrace::block {

absl::StatusOr<std::unique_ptr<BlockAssembler>> BlockAssembler::Create(io::FileSystem& fs,
                                                                       const std::string& path) {
  MR_ASSIGN(PageWriter pages, PageWriter::Create(fs, path));
  return std::make_unique<BlockAssembler>(std::move(pages));
}

absl::Status BlockAssembler::StartSeries(LabelsView labels) {
  MR_TRY(EndSeries());
  return index_.StartSeries(labels);
}

absl::Status BlockAssembler::Take(EncodedSeries& series) {
  for (ByteReader in(series.records.view()); !in.empty();) {
    switch (in.Fixed<SeriesRecord>()) {
      case SeriesRecord::kLabels:
        UnpackLabels(in, labels_);
        MR_TRY(StartSeries(labels_));
        break;
      case SeriesRecord::kChunk:
        MR_TRY(TakeChunk(in));
        break;
      case SeriesRecord::kSummary: {
        const auto level = in.Fixed<SummaryLevel>();
        summaries_.Add(level, in.String());
        break;
      }
    }
    MR_CHECK(in.ok());
  }
  series.records.clear();
  series.timelines = &chunks_.timelines();
  return absl::OkStatus();
}

absl::Status BlockAssembler::TakeChunk(ByteReader& in) {
  const auto chunk = in.Fixed<ChunkRecord>();
  const uint64_t begin = chunks_.size();
  MR_TRY(chunks_.Write(chunk, in));
  series_.range.Extend(chunk.times.range);
  if (chunk.tag.content == ChunkContent::kExemplars) {
    series_.exemplar_bytes += chunks_.size() - begin;
  } else {
    series_.sample_bytes += chunks_.size() - begin;
    stats_.samples += chunk.times.count;
  }
  return absl::OkStatus();
}

absl::Status BlockAssembler::EndSeries() {
  const OpenSeries series = std::exchange(series_, {});
  if (series.range.empty()) return absl::OkStatus();
  MR_ASSIGN(const SummarySizes summary_bytes, summaries_.EndSeries());
  index_.KeepSeries(series.range, series.sample_bytes, series.exemplar_bytes, summary_bytes);
  stats_.range.Extend(series.range);
  return absl::OkStatus();
}

size_t BlockAssembler::peak_bytes() const {
  return index_.peak_bytes() + chunks_.timelines().table_bytes() + summaries_.memory_bytes();
}

absl::StatusOr<BlockStats> BlockAssembler::Finish(std::span<const MetricMetadata> metadata,
                                                  std::string_view origin) {
  MR_TRY(EndSeries());
  BlockDirectory directory;
  MR_ASSIGN(const PageTable data, chunks_.FinishData());
  MR_ASSIGN(directory.timelines, chunks_.FinishTimelines());
  MR_ASSIGN(const SummaryTables summaries, summaries_.Finish());
  MR_TRY(index_.Finish(data, summaries, pages_, directory));
  ByteBuffer page;
  if (!metadata.empty()) {
    for (const MetricMetadata& entry : metadata) PackMetadata(entry, page);
    MR_ASSIGN(directory.metadata, pages_.Write(page.view()));
  }
  page.clear();
  directory.samples = stats_.samples;
  directory.origin = origin;
  directory.Put(page);
  MR_ASSIGN(stats_.bytes, pages_.Finish(page.view()));
  stats_.series = index_.series_count();
  return stats_;
}

}  // namespace millrace::block
