// Input is ordered by series, but blocks divide time, so all blocks are written at once. A series
// with samples from 01:00 to 03:00 adds chunks to the block [00:00, 02:00) and then to [02:00,
// 04:00). Each block appends its chunks to segment files and its series to a spill file. Finish()
// builds each index from the spill file, and renames the blocks into place.

#include "formats/tsdb/prom_block_writer.h"

#include <algorithm>

#include "base/crc32c.h"
#include "base/text.h"
#include "formats/chunks/prom_frames.h"
#include "formats/tsdb/prom_index_writer.h"
#include "io/files.h"

namespace millrace::formats {
namespace {

// Prometheus's own default. A query decodes a chunk from its start, so longer ones cost it time.
constexpr size_t kSamplesPerBlockChunk = 120;

absl::Status WriteSmallBlockFile(io::FileSystem& fs, std::string path, std::string_view contents) {
  SpooledFile file(std::move(path));
  file.pending().append(contents);
  return file.Sync(fs);
}

}  // namespace

struct PromBlockWriter::Block {
  Block(std::string_view parent, std::string ulid, Timestamp span_end)
      : last_time(span_end),
        dir(io::JoinPath(parent, Cat(ulid, ".tmp-for-creation"))),
        meta{.ulid = std::move(ulid)},
        spill(io::JoinPath(dir, "series.tmp")) {}

  const Timestamp last_time;
  const std::string dir;
  PromBlockMeta meta;
  SpooledFile spill;
  std::vector<SpooledFile> segments;
};

PromBlockWriter::PromBlockWriter(io::FileSystem& fs, const Clock& clock, std::string dir,
                                 PromBlockOptions options)
    : fs_(fs),
      clock_(clock),
      dir_(std::move(dir)),
      options_(options),
      cutter_(options.start_times) {}

PromBlockWriter::~PromBlockWriter() {
  for (const auto& [last_time, block] : blocks_) io::RemoveTree(fs_, block->dir).IgnoreError();
}

absl::Status PromBlockWriter::Append(LabelsView labels, storage::SampleBatchView batch) {
  if (batch.empty()) return absl::OkStatus();
  const std::strong_ordering order = CompareLabels(labels, labels_.view());
  if (order < 0 || (order == 0 && batch.times.front() <= last_time_) ||
      std::ranges::adjacent_find(batch.times, std::greater_equal()) != batch.times.end()) {
    return absl::InvalidArgumentError(Cat(FormatLabels(labels), " is out of order"));
  }
  if (batch.times.back() == kMaxTime) {
    return absl::InvalidArgumentError(Cat(FormatLabels(labels), ": no block holds the last time"));
  }
  if (order > 0) {
    MR_TRY(EndSeriesInBlock());
    labels_.Assign(labels);
  }
  last_time_ = batch.times.back();
  if (options_.start_times == remote::ChunkStarts::kDropped) {
    dropped_start_times_ +=
        batch.start_times.size() - std::ranges::count(batch.start_times, kNoStartTime);
  }
  const auto add_chunk = [this](const codec::PromChunkView& chunk) { AddChunk(chunk); };
  while (!batch.empty()) {
    MR_TRY(UseBlockAt(batch.times.front()));
    const size_t count = std::min<size_t>(
        std::ranges::upper_bound(batch.times, block_->last_time) - batch.times.begin(),
        kSamplesPerBlockChunk - uncut_samples_);
    cutter_.Append(batch.Slice(0, count), add_chunk);
    uncut_samples_ = (uncut_samples_ + count) % kSamplesPerBlockChunk;
    if (uncut_samples_ == 0) cutter_.Finish(add_chunk);
    batch = batch.Slice(count, batch.size() - count);
  }
  return absl::OkStatus();
}

absl::Status PromBlockWriter::AppendFrames(ByteSource& in) {
  std::vector<Histogram> histograms;
  const auto append = [&](uint64_t /*entry*/, LabelsView labels, storage::SampleBatchView batch) {
    histograms.assign(batch.histograms.begin(), batch.histograms.end());
    for (Histogram& histogram : histograms) MR_TRY(NormalizeHistogram(histogram));
    batch.histograms = histograms;
    return Append(labels, batch);
  };
  return ReadPromFrames(in, append);
}

absl::Status PromBlockWriter::UseBlockAt(Timestamp time) {
  if (block_ != nullptr && time <= block_->last_time) return absl::OkStatus();
  MR_TRY(EndSeriesInBlock());
  const int64_t remainder = time % options_.duration_ms;
  const Timestamp last_time =
      SaturatingAdd(time, (remainder < 0 ? 0 : options_.duration_ms) - remainder - 1);
  std::unique_ptr<Block>& block = blocks_[last_time];
  if (block == nullptr) {
    block = std::make_unique<Block>(dir_, NewUlid(clock_.NowMs()), last_time);
    MR_TRY(io::MakeDirs(fs_, io::JoinPath(block->dir, "chunks")));
  }
  block_ = block.get();
  return absl::OkStatus();
}

void PromBlockWriter::AddChunk(const codec::PromChunkView& chunk) {
  const size_t size = VarintSize(chunk.bytes.size()) + 1 + chunk.bytes.size() + sizeof(uint32_t);
  std::vector<SpooledFile>& segments = block_->segments;
  if (segments.empty() || segments.back().size() + size > options_.segment_bytes) {
    segments.emplace_back(PromSegmentPath(block_->dir, segments.size()));
    segments.back().pending().append(kPromSegmentHeader);
  }
  chunks_.push_back({chunk.range, (segments.size() - 1) << 32 | segments.back().size()});
  ByteBuffer& out = segments.back().pending();
  PutVarint(out, chunk.bytes.size());
  PutFixed(out, chunk.encoding);
  out.append(chunk.bytes);
  PutBig32(out, Crc32c(out.view().substr(out.size() - chunk.bytes.size() - 1)));
  buffered_bytes_ += size;

  block_->meta.range.Extend(chunk.range);
  block_->meta.samples += codec::PromChunkSamples(chunk.encoding, chunk.bytes);
  ++block_->meta.chunks;
}

absl::Status PromBlockWriter::EndSeriesInBlock() {
  if (block_ == nullptr) return absl::OkStatus();
  cutter_.Finish([this](const codec::PromChunkView& chunk) { AddChunk(chunk); });
  const uint64_t spilled = block_->spill.size();
  SpillPromSeries(labels_.view(), chunks_, block_->spill.pending());
  buffered_bytes_ += block_->spill.size() - spilled;
  ++block_->meta.series;
  block_ = nullptr;
  chunks_.clear();
  uncut_samples_ = 0;

  if (buffered_bytes_ < options_.buffer_bytes) return absl::OkStatus();
  buffered_bytes_ = 0;
  for (const auto& [last_time, block] : blocks_) {
    if (block->spill.pending().empty()) continue;
    MR_TRY(block->spill.Flush(fs_));
    for (SpooledFile& segment : block->segments) {
      if (!segment.pending().empty()) MR_TRY(segment.Flush(fs_));
    }
  }
  return absl::OkStatus();
}

absl::Status PromBlockWriter::Complete(Block& block) {
  for (SpooledFile& segment : block.segments) MR_TRY(segment.Sync(fs_));
  MR_TRY(fs_.SyncDir(io::JoinPath(block.dir, "chunks")));
  MR_TRY(block.spill.Flush(fs_));
  MR_TRY(WritePromIndex(fs_, block.spill.path(), io::JoinPath(block.dir, "index"),
                        options_.buffer_bytes / sizeof(uint32_t)));
  MR_TRY(fs_.Remove(block.spill.path()));
  ByteBuffer tombstones;
  tombstones.append(kPromTombstonesHeader);
  PutChecked(tombstones, "");
  MR_TRY(WriteSmallBlockFile(fs_, io::JoinPath(block.dir, "tombstones"), tombstones.view()));
  MR_TRY(WriteSmallBlockFile(fs_, io::JoinPath(block.dir, "meta.json"),
                             FormatPromBlockMeta(block.meta)));
  return fs_.SyncDir(block.dir);
}

absl::StatusOr<std::vector<PromBlockMeta>> PromBlockWriter::Finish() {
  MR_TRY(EndSeriesInBlock());
  MR_TRY(io::MakeDirs(fs_, dir_));
  for (const auto& [last_time, block] : blocks_) MR_TRY(Complete(*block));
  std::vector<PromBlockMeta> written;
  for (const auto& [last_time, block] : blocks_) {
    MR_TRY(fs_.Rename(block->dir, io::JoinPath(dir_, block->meta.ulid)));
    written.push_back(block->meta);
  }
  blocks_.clear();
  MR_TRY(fs_.SyncDir(dir_));
  return written;
}

}  // namespace millrace::formats
