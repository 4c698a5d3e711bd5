#include "db/compaction/partition_writer.h"

#include <map>

#include "io/files.h"

namespace millrace::db {
namespace {

constexpr size_t kSeriesBetweenPauses = 256;

class PartitionWriter {
 public:
  explicit PartitionWriter(const PartitionedWrite& write)
      : write_(write), reservation_(write.context.memory) {}
  PartitionWriter(const PartitionWriter&) = delete;
  ~PartitionWriter() {
    for (const auto& [start, output] : outputs_) {
      if (output.entry.name.empty()) continue;
      write_.fs.Remove(PartialPath(output)).IgnoreError();
      write_.fs.Remove(BlockPath(write_.dir, output.entry.name)).IgnoreError();
    }
  }

  absl::StatusOr<std::vector<BlockEntry>> Write(const storage::SeriesSet& series,
                                                std::span<const MetricMetadata> metadata,
                                                Timestamp metadata_time) {
    do {
      MR_TRY(CopyPass(series));
      if (outputs_.empty() && !metadata.empty()) {
        MR_TRY(OutputFor(PartitionOf(metadata_time, write_.partition_ms)).status());
      }
      MR_TRY(FinishOpenBlocks(metadata));
    } while (std::ranges::any_of(
        outputs_, [](const auto& output) { return output.second.entry.name.empty(); }));
    for (const auto& [start, output] : outputs_)
      MR_TRY(write_.fs.Rename(PartialPath(output), BlockPath(write_.dir, output.entry.name)));
    if (!outputs_.empty()) MR_TRY(write_.fs.SyncDir(io::JoinPath(write_.dir, kBlocksDir)));

    std::vector<BlockEntry> entries;
    for (auto& [start, output] : std::exchange(outputs_, {})) {
      if (output.entry.summary.range.empty())
        output.entry.summary.range = {metadata_time, metadata_time};
      entries.push_back(std::move(output.entry));
    }
    return entries;
  }

 private:
  // One partition's block. Without a name, it waits for a later pass. With a name but no writer, it
  // is finished.
  struct Output {
    BlockEntry entry;
    std::unique_ptr<block::BlockWriter> writer;
    size_t started_series = SIZE_MAX;
  };

  // The suffix tells startup that the file is incomplete and can be removed.
  std::string PartialPath(const Output& output) const {
    return BlockPath(write_.dir, output.entry.name).append(kPartialBlockSuffix);
  }

  absl::StatusOr<Output*> OutputFor(TimeRange partition) {
    Output& output = outputs_[partition.min];
    if (output.entry.name.empty() && open_blocks_ < write_.max_open_blocks) {
      output.entry.name = write_.name_block(partition.min);
      MR_ASSIGN(output.writer, block::BlockWriter::Create(write_.fs, PartialPath(output)));
      ++open_blocks_;
    }
    return &output;
  }

  // Null if the partition is not part of this pass.
  absl::StatusOr<block::BlockWriter*> WriterFor(TimeRange partition, size_t series,
                                                LabelsView labels) {
    MR_ASSIGN(Output* const output, OutputFor(partition));
    if (output->writer && std::exchange(output->started_series, series) != series) {
      MR_TRY(output->writer->StartSeries(labels));
    }
    return output->writer.get();
  }

  absl::Status CopySamples(storage::SeriesIterator& iter, size_t series) {
    while (true) {
      MR_ASSIGN(storage::SampleBatchView rest, iter.Next());
      if (rest.empty()) return absl::OkStatus();
      while (!rest.empty()) {
        const TimeRange partition = PartitionOf(rest.times.front(), write_.partition_ms);
        const storage::SampleBatchView inside = rest.Within(partition);
        MR_ASSIGN(block::BlockWriter* const writer, WriterFor(partition, series, iter.labels()));
        if (writer != nullptr) MR_TRY(writer->AddSamples(inside));
        rest = rest.Slice(inside.size(), rest.size() - inside.size());
      }
    }
  }

  absl::Status CopyExemplars(storage::SeriesIterator& iter, size_t series) {
    MR_TRY(iter.ReadExemplars(exemplars_));
    for (auto first = exemplars_.begin(); first != exemplars_.end();) {
      const TimeRange partition = PartitionOf(first->time, write_.partition_ms);
      const auto end =
          std::ranges::upper_bound(first, exemplars_.end(), partition.max, {}, &Exemplar::time);
      MR_ASSIGN(block::BlockWriter* const writer, WriterFor(partition, series, iter.labels()));
      if (writer != nullptr) MR_TRY(writer->AddExemplars({first, end}));
      first = end;
    }
    return absl::OkStatus();
  }

  absl::Status Pause() {
    size_t bytes = 0;
    for (const auto& [start, output] : outputs_)
      bytes += output.writer ? output.writer->peak_bytes() : 0;
    MR_TRY(reservation_.GrowTo(bytes));
    return write_.pause();
  }

  absl::Status CopyPass(const storage::SeriesSet& list) {
    const std::unique_ptr<storage::SeriesIterator> iter = list.NewIterator();
    for (size_t series = 0; series < list.size(); ++series) {
      if (series % kSeriesBetweenPauses == 0) MR_TRY(Pause());
      MR_TRY(iter->Seek(series));
      MR_TRY(CopySamples(*iter, series));
      MR_TRY(CopyExemplars(*iter, series));
    }
    return absl::OkStatus();
  }

  // The first pass meets every partition, so the newest is known by now.
  absl::Status FinishOpenBlocks(std::span<const MetricMetadata> metadata) {
    for (auto& [start, output] : outputs_) {
      if (!output.writer) continue;
      const bool is_newest = start == outputs_.rbegin()->first;
      MR_ASSIGN(output.entry.summary,
                output.writer->Finish(is_newest ? metadata : metadata.first(0)));
      output.writer.reset();
    }
    open_blocks_ = 0;
    return absl::OkStatus();
  }

  const PartitionedWrite& write_;
  std::map<Timestamp, Output> outputs_;
  size_t open_blocks_ = 0;
  std::vector<Exemplar> exemplars_;
  MemoryReservation reservation_;
};

// A block is made at `metadata_time` if there is metadata and nothing else.
absl::StatusOr<std::vector<BlockEntry>> WriteInputs(
    const PartitionedWrite& write, const Version& version, std::vector<storage::MergeInput> inputs,
    std::span<const storage::Queryable* const> sources, Timestamp metadata_time,
    int64_t flushed_ms) {
  MR_ASSIGN(const std::vector<MetricMetadata> metadata, UniteMetadata(sources));
  MR_ASSIGN(const std::unique_ptr<storage::SeriesSet> series,
            storage::Merge(std::move(inputs), storage::ResetHints::kAsStored, write.context));
  MR_ASSIGN(std::vector<BlockEntry> written,
            PartitionWriter(write).Write(*series, metadata, metadata_time));
  for (BlockEntry& block : written) {
    block.flushed_ms = flushed_ms;
    block.applied_tombstone_id = version.manifest.last_tombstone;
  }
  return written;
}

}  // namespace

absl::StatusOr<std::vector<BlockEntry>> WriteHead(const PartitionedWrite& write,
                                                  const Version& version, size_t head,
                                                  int64_t now_ms) {
  std::vector<storage::MergeInput> inputs(1);
  MR_ASSIGN(inputs[0], version.SelectHead(head, {}, {}, write.context));
  const storage::Queryable* const source = version.heads[head].head.get();
  const Timestamp newest = version.newest_sample();
  return WriteInputs(write, version, std::move(inputs), {&source, 1},
                     newest == kMinTime ? now_ms : newest, now_ms);
}

absl::StatusOr<std::vector<BlockEntry>> WriteMergedBlocks(const PartitionedWrite& write,
                                                          const Version& version,
                                                          std::span<const size_t> blocks,
                                                          const DeletePredicates& expired) {
  std::vector<storage::MergeInput> inputs;
  std::vector<const storage::Queryable*> sources;
  for (const size_t block : blocks) {
    MR_ASSIGN(inputs.emplace_back(), version.SelectBlock(block, {}, {}, write.context));
    std::ranges::copy(expired, std::back_inserter(inputs.back().deletions));
    sources.push_back(&version.files[block]->queryable());
  }
  const BlockEntry& last = version.manifest.blocks[blocks.back()];
  return WriteInputs(write, version, std::move(inputs), sources, last.summary.range.max,
                     last.flushed_ms);
}

}  // namespace millrace::db
