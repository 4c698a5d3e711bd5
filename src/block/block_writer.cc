#include "block/block_writer.h"

#include "base/text.h"
#include "block/block_assembler.h"
#include "block/series_encoder.h"

namespace millrace::block {
namespace {

class FileBlockWriter final : public BlockWriter {
 public:
  explicit FileBlockWriter(std::unique_ptr<BlockAssembler> block) : block_(std::move(block)) {}

  absl::Status StartSeries(LabelsView labels) override {
    MR_TRY(EndSamples());
    takes_data_ = true;
    encoder_.TrimLabels();
    encoder_.StartSeries(labels, encoded_);
    return Deliver();
  }

  absl::Status AddSamples(const storage::SampleBatchView& samples) override {
    MR_CHECK(takes_data_);
    return Store(encoder_.AddSamples(samples, encoded_));
  }

  absl::Status AddExemplars(std::span<const Exemplar> exemplars) override {
    MR_CHECK(takes_data_);
    MR_TRY(EndSamples());
    return Store(encoder_.AddExemplars(exemplars, encoded_));
  }

  size_t peak_bytes() const override { return block_->peak_bytes() + encoder_.memory_bytes(); }

  absl::StatusOr<BlockStats> Finish(std::span<const MetricMetadata> metadata,
                                    std::string_view origin) override {
    MR_TRY(EndSamples());
    return block_->Finish(metadata, origin, RunTasksHere);
  }

 private:
  absl::Status Deliver() {
    QueuedPages pages;
    MR_TRY(block_->Take(encoded_, pages));
    for (const auto& page : pages) page->Pack();
    return block_->WritePackedPages();
  }

  absl::Status EndSamples() {
    takes_data_ = false;
    encoder_.EndSamples(encoded_);
    return Deliver();
  }

  absl::Status Store(const absl::Status& encoded) {
    if (!encoded.ok()) return Annotate(encoded, Cat("series ", block_->FormatSeries()));
    return Deliver();
  }

  const std::unique_ptr<BlockAssembler> block_;
  SeriesEncoder encoder_;
  EncodedSeries encoded_;
  bool takes_data_ = false;
};

}  // namespace

absl::StatusOr<std::unique_ptr<BlockWriter>> BlockWriter::Create(io::FileSystem& fs,
                                                                 const std::string& path) {
  MR_ASSIGN(std::unique_ptr<BlockAssembler> block, BlockAssembler::Create(fs, path));
  return std::make_unique<FileBlockWriter>(std::move(block));
}

}  // namespace millrace::block
