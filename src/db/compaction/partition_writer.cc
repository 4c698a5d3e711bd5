#include "db/compaction/partition_writer.h"

#include <algorithm>
#include <deque>
#include <map>

#include "block/prefetch.h"
#include "io/files.h"

namespace millrace::db {
namespace {

// Work is counted in samples.
constexpr size_t kWorkBetweenPauses = 1 << 20;
constexpr size_t kWorkOfASeries = kWorkBetweenPauses / 256;

// Estimates the memory of a block's writer from what it will be given. It errs on the high side: it
// assumes that no two series share a label.
class BlockEstimate {
 public:
  void AddSeries(LabelsView labels) {
    bytes_ += kBytesPerSeries;
    for (const LabelView& label : labels)
      bytes_ += kBytesPerLabel + label.name.size() + label.value.size();
  }
  void AddSamples(const storage::SampleBatchView& samples) {
    bytes_ += kBytesPerTime * samples.size();
    has_large_chunks_ |= !samples.histograms.empty();
  }
  void AddExemplars() { has_large_chunks_ = true; }

  uint64_t bytes() const { return bytes_ + (has_large_chunks_ ? kLargeBufferBytes : kBufferBytes); }

 private:
  static constexpr uint64_t kBufferBytes = 256 << 10;
  static constexpr uint64_t kLargeBufferBytes = 2 << 20;
  static constexpr uint64_t kBytesPerSeries = 128;
  static constexpr uint64_t kBytesPerLabel = 128;
  static constexpr uint64_t kBytesPerTime = 4;  // In the tables of shared timestamps.

  uint64_t bytes_ = 0;
  bool has_large_chunks_ = false;
};

// The first pass reads all series. It writes the newest spans, where live data is: as many as
// would fit if each held the whole input. Of the older spans it only estimates the size.
//
// Later passes write those, oldest first, as many at a time as fit. Each series that has data left
// remembers the time at which that starts. So a pass visits only the series that have data in its
// spans, and reads none past their end. With room for two blocks:
//
//   span        1 2 3 4 5 6
//   pass        2 2 3 3 1 1
//   series a              x   pass 1
//   series b        x     x   passes 1 and 3
//   series c    x x x x x x   passes 1, 2 and 3
class PartitionWriter {
 public:
  PartitionWriter(const PartitionedWrite& write, Timestamp newest, BlockOrigin origin)
      : write_(write),
        origin_(std::move(origin)),
        first_pass_start_(FirstPassStart(write, newest)),
        pass_{first_pass_start_, kMaxTime},
        reservation_(write.context.memory) {}
  PartitionWriter(const PartitionWriter&) = delete;
  ~PartitionWriter() {
    for (const auto& [start, output] : outputs_) {
      if (output.entry.name.empty()) continue;
      write_.fs.Remove(PartialPath(output)).IgnoreError();
      write_.fs.Remove(BlockPath(write_.dir, output.entry.name)).IgnoreError();
    }
  }

  absl::StatusOr<std::vector<BlockEntry>> Write(const storage::SeriesSet& series,
                                                std::span<const MetricMetadata> metadata) {
    const Timestamp metadata_time = origin_.metadata_time;
    MR_TRY(CopyFirstPass(series));
    if (outputs_.empty() && !metadata.empty())
      MR_TRY(Open(write_.layout.SpanOf(metadata_time)).status());
    MR_TRY(FinishOpenBlocks(metadata));
    for (Timestamp from = kMinTime; !unfinished_.empty(); from = pass_.max + 1) {
      pass_ = PlanPass(from);
      MR_TRY(CopyLaterPass(series));
      MR_TRY(FinishOpenBlocks(metadata));
    }
    for (const auto& [start, output] : outputs_)
      MR_TRY(write_.fs.Rename(PartialPath(output), BlockPath(write_.dir, output.entry.name)));
    if (!outputs_.empty()) MR_TRY(write_.fs.SyncDir(io::JoinPath(write_.dir, kBlocksDir)));

    std::vector<BlockEntry> entries;
    for (auto& [start, output] : std::exchange(outputs_, {})) {
      if (output.entry.stats.range.empty())
        output.entry.stats.range = {metadata_time, metadata_time};
      entries.push_back(std::move(output.entry));
    }
    return entries;
  }

 private:
  static constexpr Timestamp kNothingLeft = kMaxTime;

  // One span's block. Without a name, it waits for a later pass. With a name but no writer, it
  // is finished.
  struct Output {
    BlockEntry entry;
    Timestamp start = 0;
    std::unique_ptr<block::BlockWriter> writer;
    size_t started_series = SIZE_MAX;
    BlockEstimate estimate;
    size_t estimated_series = SIZE_MAX;
  };

  // A series that is being copied, or has data left for a later pass.
  struct Progress {
    size_t series;
    Timestamp left_from = kNothingLeft;
  };

  static Timestamp FirstPassStart(const PartitionedWrite& write, Timestamp newest) {
    const uint64_t blocks =
        std::min<uint64_t>(write.max_open_bytes / write.whole_block_bytes, kMaxOpenBlocks);
    Timestamp start = write.layout.SpanOf(newest).min;
    for (uint64_t count = 1; count < blocks && start != kMinTime; ++count)
      start = write.layout.SpanOf(start - 1).min;
    return start;
  }

  bool is_first_pass() const { return pass_.min == first_pass_start_; }

  // The range of the waiting spans, from `from` on, that fit into one pass.
  TimeRange PlanPass(Timestamp from) const {
    TimeRange pass = TimeRange::Empty();
    uint64_t bytes = 0;
    size_t blocks = 0;
    for (auto next = outputs_.lower_bound(from);
         next != outputs_.end() && next->first < first_pass_start_; ++next) {
      bytes += std::min(next->second.estimate.bytes(), write_.whole_block_bytes);
      if (++blocks > 1 && (blocks > kMaxOpenBlocks || bytes > write_.max_open_bytes)) break;
      pass.Extend(write_.layout.SpanOf(next->first));
    }
    MR_CHECK(!pass.empty());
    return pass;
  }

  // The suffix tells startup that the file is incomplete and can be removed.
  std::string PartialPath(const Output& output) const {
    return BlockPath(write_.dir, output.entry.name).append(kPartialBlockSuffix);
  }

  absl::StatusOr<Output*> Open(TimeRange span) {
    Output& output = outputs_[span.min];
    if (output.entry.name.empty()) {
      output.entry.name = write_.name_block(span.min);
      if (origin_.batch.empty()) origin_.batch = output.entry.name;
      output.start = span.min;
      MR_ASSIGN(output.writer, block::BlockWriter::Create(write_.fs, PartialPath(output)));
      open_.push_back(&output);
    }
    return &output;
  }

  absl::StatusOr<block::BlockWriter*> WriterFor(TimeRange span, size_t series, LabelsView labels) {
    MR_ASSIGN(Output* const output, Open(span));
    if (std::exchange(output->started_series, series) != series)
      MR_TRY(output->writer->StartSeries(labels));
    return output->writer.get();
  }

  BlockEstimate& EstimateFor(TimeRange span, size_t series, LabelsView labels) {
    Output& output = outputs_[span.min];
    if (std::exchange(output.estimated_series, series) != series) output.estimate.AddSeries(labels);
    return output.estimate;
  }

  // Notes data at `time`, which this pass does not write.
  void Leave(Timestamp time, Progress& progress) const {
    if (time < first_pass_start_) progress.left_from = std::min(progress.left_from, time);
  }

  absl::Status CopySamples(storage::SeriesIterator& iter, Progress& progress) {
    while (true) {
      MR_TRY(PauseIfDue());
      MR_ASSIGN(storage::SampleBatchView rest, iter.Next());
      if (rest.empty()) return absl::OkStatus();
      work_ += rest.size();
      if (!is_first_pass()) rest = rest.Within({pass_.min, kMaxTime});
      while (!rest.empty()) {
        const Timestamp time = rest.times.front();
        if (!pass_.Contains(time)) Leave(time, progress);
        if (time > pass_.max) return absl::OkStatus();
        const TimeRange span = write_.layout.SpanOf(time);
        const storage::SampleBatchView inside = rest.Within(span);
        if (time < pass_.min) {
          EstimateFor(span, progress.series, iter.labels()).AddSamples(inside);
        } else {
          MR_ASSIGN(block::BlockWriter* const writer,
                    WriterFor(span, progress.series, iter.labels()));
          MR_TRY(writer->AddSamples(inside));
        }
        rest = rest.Slice(inside.size(), rest.size() - inside.size());
      }
    }
  }

  absl::Status CopyExemplars(storage::SeriesIterator& iter, Progress& progress) {
    MR_TRY(iter.ReadExemplars(exemplars_));
    auto first = exemplars_.begin();
    if (!is_first_pass())
      first = std::ranges::lower_bound(exemplars_, pass_.min, {}, &Exemplar::time);
    while (first != exemplars_.end()) {
      const Timestamp time = first->time;
      if (!pass_.Contains(time)) Leave(time, progress);
      if (time > pass_.max) break;
      const TimeRange span = write_.layout.SpanOf(time);
      const auto end =
          std::ranges::upper_bound(first, exemplars_.end(), span.max, {}, &Exemplar::time);
      if (time < pass_.min) {
        EstimateFor(span, progress.series, iter.labels()).AddExemplars();
      } else {
        MR_ASSIGN(block::BlockWriter* const writer,
                  WriterFor(span, progress.series, iter.labels()));
        MR_TRY(writer->AddExemplars({first, end}));
      }
      first = end;
    }
    return absl::OkStatus();
  }

  absl::Status PauseIfDue() {
    if (work_ < kWorkBetweenPauses) return absl::OkStatus();
    work_ = 0;
    size_t bytes = unfinished_.size() * sizeof(Progress);
    for (const Output* output : open_) bytes += output->writer->peak_bytes();
    MR_TRY(reservation_.GrowTo(bytes));
    return write_.pause();
  }

  absl::Status CopySeries(storage::SeriesIterator& iter, Progress& progress) {
    progress.left_from = kNothingLeft;
    MR_TRY(iter.Seek(progress.series));
    MR_TRY(CopySamples(iter, progress));
    work_ += kWorkOfASeries;
    return CopyExemplars(iter, progress);
  }

  absl::Status CopyFirstPass(const storage::SeriesSet& list) {
    const std::unique_ptr<storage::SeriesIterator> iter = list.NewIterator();
    for (size_t series = 0; series < list.size(); ++series) {
      Progress progress = {series};
      MR_TRY(CopySeries(*iter, progress));
      if (progress.left_from != kNothingLeft) unfinished_.push_back(progress);
    }
    return absl::OkStatus();
  }

  absl::Status CopyLaterPass(const storage::SeriesSet& list) {
    const std::unique_ptr<storage::SeriesIterator> iter = list.NewIterator();
    for (Progress& progress : unfinished_) {
      if (progress.left_from <= pass_.max) MR_TRY(CopySeries(*iter, progress));
    }
    std::erase_if(unfinished_, [](const Progress& one) { return one.left_from == kNothingLeft; });
    return absl::OkStatus();
  }

  // The first pass meets every span, so their number and the newest are known by now.
  absl::Status FinishOpenBlocks(std::span<const MetricMetadata> metadata) {
    for (Output* const output : std::exchange(open_, {})) {
      const bool is_newest = output == &outputs_.rbegin()->second;
      BlockOrigin origin = origin_;
      origin.batch_size = outputs_.size();
      if (outputs_.size() > 1) origin.rank.push_back(output->start);
      BlockEntry& entry = output->entry;
      entry.rank = origin.rank;
      entry.flushed_ms = origin.flushed_ms;
      entry.applied_tombstone_id = origin.applied_tombstone_id;
      MR_ASSIGN(entry.stats, output->writer->Finish(is_newest ? metadata : metadata.first(0),
                                                    EncodeOrigin(origin)));
      output->writer.reset();
    }
    return absl::OkStatus();
  }

  const PartitionedWrite& write_;
  BlockOrigin origin_;
  const Timestamp first_pass_start_;
  TimeRange pass_;  // Whole spans.
  std::map<Timestamp, Output> outputs_;
  std::vector<Output*> open_;
  std::deque<Progress> unfinished_;  // In the order of series.
  size_t work_ = kWorkBetweenPauses;
  std::vector<Exemplar> exemplars_;
  MemoryReservation reservation_;
};

absl::StatusOr<std::vector<BlockEntry>> WriteInputs(const PartitionedWrite& write,
                                                    const Version& version,
                                                    std::vector<storage::MergeInput> inputs,
                                                    std::span<const MetricMetadata> metadata,
                                                    BlockOrigin origin) {
  Timestamp newest = kMinTime;
  for (const storage::MergeInput& input : inputs) newest = std::max(newest, input.range.max);
  MR_ASSIGN(const std::unique_ptr<storage::SeriesSet> series,
            storage::Merge(std::move(inputs), storage::ResetHints::kAsStored, write.context));
  origin.store_id = version.manifest.store_id;
  origin.applied_tombstone_id = version.manifest.last_tombstone;
  origin.first_generation = version.manifest.first_generation;
  origin.newest_sample = version.newest_sample();
  origin.obsolete_blocks = write.obsolete_blocks;
  return WritePartitions(write, *series, newest, metadata, std::move(origin));
}

}  // namespace

absl::StatusOr<std::vector<BlockEntry>> WritePartitions(const PartitionedWrite& write,
                                                        const storage::SeriesSet& series,
                                                        Timestamp newest,
                                                        std::span<const MetricMetadata> metadata,
                                                        BlockOrigin origin) {
  return PartitionWriter(write, newest, std::move(origin)).Write(series, metadata);
}

absl::StatusOr<std::vector<BlockEntry>> WriteHead(const PartitionedWrite& write,
                                                  const Version& version, size_t head,
                                                  int64_t now_ms) {
  std::vector<storage::MergeInput> inputs(1);
  MR_ASSIGN(inputs[0], version.SelectHead(head, {}, {}, write.context));
  const HeadEntry& entry = version.heads[head];
  MR_ASSIGN(const std::vector<MetricMetadata> metadata, version.MetadataOf(entry, {}));
  // A flush has its head's number, unless a repair has flushed a generation twice.
  auto flush = static_cast<int64_t>(entry.generation);
  if (const std::vector<BlockEntry>& blocks = version.manifest.blocks; !blocks.empty())
    flush = std::max(flush, SaturatingAdd(blocks.back().rank.front(), 1));
  const Timestamp newest = version.newest_sample();
  return WriteInputs(write, version, std::move(inputs), metadata,
                     {.rank = {flush},
                      .flushed_ms = now_ms,
                      .metadata_time = newest == kMinTime ? now_ms : newest,
                      .flushed_generation = entry.generation,
                      .sealed_at = entry.sealed_at.value_or(wal::WalPosition())});
}

absl::StatusOr<std::vector<BlockEntry>> WriteMergedBlocks(const PartitionedWrite& write,
                                                          const Version& version,
                                                          std::span<const size_t> blocks,
                                                          const DeletePredicates& expired) {
  std::vector<storage::MergeInput> inputs;
  std::vector<MetricMetadata> metadata;
  const BlockEntry& last = version.manifest.blocks[blocks.back()];
  BlockOrigin origin = {
      .rank = last.rank, .flushed_ms = last.flushed_ms, .metadata_time = last.stats.range.max};
  const auto group = std::make_shared<block::PrefetchGroup>();
  for (const size_t block : blocks) {
    MR_TRY(write.pause());
    origin.inputs.push_back(version.manifest.blocks[block].name);
    MR_ASSIGN(inputs.emplace_back(), version.SelectBlock(block, {}, {}, write.context, {}, group));
    std::ranges::copy(expired, std::back_inserter(inputs.back().deletions));
    MR_ASSIGN(std::vector<MetricMetadata> more, version.MetadataOf(block, {}));
    MR_TRY(UniteMetadata(metadata, std::move(more)));
  }
  return WriteInputs(write, version, std::move(inputs), metadata, std::move(origin));
}

}  // namespace millrace::db
