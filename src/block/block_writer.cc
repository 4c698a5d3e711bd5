#include "block/block_writer.h"

#include <algorithm>

#include "base/text.h"
#include "block/chunk_format.h"
#include "block/chunk_writer.h"
#include "block/index_writer.h"
#include "block/page.h"
#include "codec/column/histogram_column.h"
#include "model/serialization.h"

namespace millrace::block {
namespace {

class FileBlockWriter final : public BlockWriter {
 public:
  explicit FileBlockWriter(PageWriter pages)
      : pages_(std::move(pages)), chunks_(pages_), summaries_(pages_) {}

  absl::Status StartSeries(LabelsView labels) override {
    MR_TRY(EndSeries());
    series_ = {.takes_data = true, .begin = chunks_.size()};
    return index_.StartSeries(labels);
  }

  absl::Status AddSamples(const storage::SampleBatchView& samples) override {
    MR_CHECK(series_.takes_data);
    if (samples.empty()) return absl::OkStatus();
    MR_CHECK(samples.values.size() + samples.histograms.size() == samples.size());
    if (!codec::RisesStrictly(samples.times) ||
        (!series_.range.empty() && samples.times.front() <= series_.range.max)) {
      return InvalidSeries("the timestamps of its samples are not increasing");
    }
    if (!std::ranges::all_of(samples.histograms, codec::HasSoundSpans)) {
      return InvalidSeries("a histogram's spans do not fit its buckets");
    }
    series_.range.Extend({samples.times.front(), samples.times.back()});
    stats_.samples += samples.size();
    summaries_.AddSamples(samples);
    return chunks_.AddSamples(samples);
  }

  absl::Status AddExemplars(std::span<const Exemplar> exemplars) override {
    MR_CHECK(series_.takes_data);
    series_.takes_data = false;
    if (exemplars.empty()) return absl::OkStatus();
    if (!std::ranges::is_sorted(exemplars, {}, &Exemplar::time)) {
      return InvalidSeries("its exemplars are not sorted");
    }
    series_.range.Extend({exemplars.front().time, exemplars.back().time});
    MR_TRY(chunks_.EndSamples());
    const uint64_t begin = chunks_.size();
    MR_TRY(chunks_.WriteExemplars(exemplars));
    series_.exemplar_bytes = chunks_.size() - begin;
    return absl::OkStatus();
  }

  size_t peak_bytes() const override {
    return index_.peak_bytes() + chunks_.table_bytes() + summaries_.memory_bytes();
  }

  absl::StatusOr<BlockStats> Finish(std::span<const MetricMetadata> metadata,
                                    std::string_view origin) override {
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

 private:
  struct OpenSeries {
    bool takes_data = false;
    uint64_t begin = 0;
    uint64_t exemplar_bytes = 0;
    TimeRange range = TimeRange::Empty();
  };

  absl::Status EndSeries() {
    const OpenSeries series = std::exchange(series_, {});
    if (series.range.empty()) return absl::OkStatus();
    MR_TRY(chunks_.EndSamples());
    MR_ASSIGN(const SummarySizes summary_bytes, summaries_.EndSeries());
    index_.KeepSeries(series.range, chunks_.size() - series.begin - series.exemplar_bytes,
                      series.exemplar_bytes, summary_bytes);
    stats_.range.Extend(series.range);
    return absl::OkStatus();
  }

  absl::Status InvalidSeries(std::string_view cause) const {
    return absl::InvalidArgumentError(Cat("series ", index_.FormatSeries(), ": ", cause));
  }

  PageWriter pages_;
  ChunkWriter chunks_;
  SummaryWriter summaries_;
  IndexWriter index_;
  OpenSeries series_;
  BlockStats stats_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<BlockWriter>> BlockWriter::Create(io::FileSystem& fs,
                                                                 const std::string& path) {
  MR_ASSIGN(PageWriter pages, PageWriter::Create(fs, path));
  return std::make_unique<FileBlockWriter>(std::move(pages));
}

}  // namespace millrace::block
