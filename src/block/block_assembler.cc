#include "block/block_assembler.h"

#include "model/serialization.h"

namespace millrace::block {

absl::StatusOr<std::unique_ptr<BlockAssembler>> BlockAssembler::Create(io::FileSystem& fs,
                                                                       const std::string& path) {
  MR_ASSIGN(PageWriter pages, PageWriter::Create(fs, path));
  return std::make_unique<BlockAssembler>(std::move(pages));
}

absl::Status BlockAssembler::TakeLabels(ByteReader& in, EncodedSeries& series) {
  constexpr uint32_t kUnknown = UINT32_MAX;
  EndSeries();
  row_.resize(in.Fixed<uint32_t>());
  for (uint32_t& label : row_) {
    const auto own = in.Fixed<uint32_t>();
    if (own >= series.block_numbers.size()) series.block_numbers.resize(own + 1, kUnknown);
    if (series.block_numbers[own] == kUnknown) {
      MR_ASSIGN(series.block_numbers[own], index_.NumberOf((*series.labels)[own]));
    }
    label = series.block_numbers[own];
  }
  return index_.StartSeries(row_);
}

// Flattened, since this is the step that threads take turns for.
[[gnu::flatten]] absl::Status BlockAssembler::Take(EncodedSeries& series, QueuedPages& to_pack) {
  for (ByteReader in(series.records.view()); !in.empty();) {
    switch (in.Fixed<SeriesRecord>()) {
      case SeriesRecord::kLabels:
        MR_TRY(TakeLabels(in, series));
        break;
      case SeriesRecord::kChunk:
        TakeChunk(in);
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
  pages_.HandOut(to_pack);
  return absl::OkStatus();
}

void BlockAssembler::TakeChunk(ByteReader& in) {
  const auto chunk = in.Fixed<ChunkRecord>();
  const uint64_t begin = chunks_.size();
  chunks_.Write(chunk, in);
  series_.range.Extend(chunk.times.range);
  if (chunk.tag.content == ChunkContent::kExemplars) {
    series_.exemplar_bytes += chunks_.size() - begin;
  } else {
    series_.sample_bytes += chunks_.size() - begin;
    stats_.samples += chunk.times.count;
  }
}

void BlockAssembler::EndSeries() {
  const OpenSeries series = std::exchange(series_, {});
  if (series.range.empty()) return;
  index_.KeepSeries(series.range, series.sample_bytes, series.exemplar_bytes,
                    summaries_.EndSeries());
  stats_.range.Extend(series.range);
}

size_t BlockAssembler::peak_bytes() const {
  return index_.peak_bytes() + chunks_.timelines().table_bytes() + summaries_.memory_bytes() +
         pages_.waiting_bytes();
}

absl::StatusOr<BlockStats> BlockAssembler::Finish(std::span<const MetricMetadata> metadata,
                                                  std::string_view origin, RunTasks run) {
  EndSeries();
  chunks_.Finish();
  summaries_.Finish();
  MR_TRY(pages_.WriteAll(run));
  BlockDirectory directory;
  directory.timelines = chunks_.timelines().table();
  MR_TRY(index_.Finish(chunks_.table(), summaries_.tables(), file_, run, directory));
  ByteBuffer page;
  if (!metadata.empty()) {
    for (const MetricMetadata& entry : metadata) PackMetadata(entry, page);
    MR_ASSIGN(directory.metadata, file_.Write(PackedPage::Of(page.view())));
  }
  page.clear();
  directory.samples = stats_.samples;
  directory.origin = origin;
  directory.Put(page);
  MR_ASSIGN(stats_.bytes, file_.Finish(page.view()));
  stats_.series = index_.series_count();
  return stats_;
}

}  // namespace millrace::block
