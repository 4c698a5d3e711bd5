#include "db/compaction/partition_writer.h"

#include <algorithm>
#include <deque>
#include <map>

#include "base/executor.h"
#include "block/block_assembler.h"
#include "block/prefetch.h"
#include "db/compaction/series_copier.h"
#include "db/compaction/turns.h"
#include "db/serial_cpu.h"
#include "io/files.h"

namespace millrace::db {
namespace {

// A run of series is what one thread takes at a time. Its size must not depend on the threads,
// since series are coded against each other only inside it.
constexpr uint64_t kSamplesInRun = 1 << 20;
constexpr size_t kMaxSeriesInRun = 1024;
// What a thread encodes before it writes. One of several holds more, so that it seldom waits.
constexpr size_t kHeldBytesAlone = 256 << 10;
constexpr size_t kHeldBytesOfSeveral = 4 << 20;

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
//
// Threads read and encode runs of series side by side, and take turns to put them into pages. After
// its turn, a thread compresses the pages that it has filled, and a later turn writes them. So the
// blocks have the same bytes for any number of threads.
class PartitionWriter {
 public:
  PartitionWriter(const PartitionedWrite& write, Timestamp newest, BlockOrigin origin,
                  uint64_t samples_in_series)
      : write_(write),
        origin_(std::move(origin)),
        series_in_run_(
            std::min<uint64_t>(kSamplesInRun / (samples_in_series + 1) + 1, kMaxSeriesInRun)),
        pass_(FirstPass(write, newest)),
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
    MR_TRY(CopyPass(series));
    if (outputs_.empty() && !metadata.empty())
      MR_TRY(Open(write_.layout.SpanOf(metadata_time).min).status());
    MR_TRY(FinishOpenBlocks(metadata));
    for (Timestamp from = kMinTime; !unfinished_.empty(); from = pass_.range.max + 1) {
      pass_.range = PlanPass(from);
      MR_TRY(CopyPass(series));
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
  // One span's block. Without a name, it waits for a later pass. With a name but no writer, it
  // is finished.
  struct Output {
    BlockEntry entry;
    Timestamp start = 0;
    std::unique_ptr<block::BlockAssembler> writer;
    BlockEstimate estimate;
  };

  static WritePass FirstPass(const PartitionedWrite& write, Timestamp newest) {
    const uint64_t blocks =
        std::min<uint64_t>(write.max_open_bytes / write.whole_block_bytes, kMaxOpenBlocks);
    Timestamp start = write.layout.SpanOf(newest).min;
    for (uint64_t count = 1; count < blocks && start != kMinTime; ++count)
      start = write.layout.SpanOf(start - 1).min;
    return {{start, kMaxTime}, start};
  }

  // The range of the waiting spans, from `from` on, that fit into one pass.
  TimeRange PlanPass(Timestamp from) const {
    TimeRange pass = TimeRange::Empty();
    uint64_t bytes = 0;
    size_t blocks = 0;
    for (auto next = outputs_.lower_bound(from);
         next != outputs_.end() && next->first < pass_.first_start; ++next) {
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

  absl::StatusOr<Output*> Open(Timestamp start) {
    Output& output = outputs_[start];
    if (output.entry.name.empty()) {
      output.entry.name = write_.name_block(start);
      if (origin_.batch.empty()) origin_.batch = output.entry.name;
      output.start = start;
      MR_ASSIGN(output.writer, block::BlockAssembler::Create(write_.fs, PartialPath(output)));
      open_.push_back(&output);
    }
    return &output;
  }

  static void Pack(block::QueuedPages& pages) {
    for (const auto& page : std::exchange(pages, {})) page->Pack();
  }

  void Share(size_t tasks, absl::FunctionRef<void(size_t)> work) {
    const auto began = ThreadCpuTime();
    if (helpers_ != nullptr) {
      ParallelFor(*helpers_, tasks, work);
    } else {
      block::RunTasksHere(tasks, work);
    }
    if (write_.cpu_times != nullptr) write_.cpu_times->shared += ThreadCpuTime() - began;
  }

  // Only for the thread that has the turn.
  absl::Status Deliver(SeriesCopier& copier, block::QueuedPages& to_pack) {
    const auto began = ThreadCpuTime();
    for (const Output* output : open_) MR_TRY(output->writer->WritePackedPages());
    MR_TRY(copier.TakeParts([&](SeriesCopier::Part& part) -> absl::Status {
      if (part.start < pass_.range.min) {
        outputs_[part.start].estimate.Add(part.estimate);
        return absl::OkStatus();
      }
      MR_ASSIGN(Output* const output, Open(part.start));
      return output->writer->Take(part.encoded, to_pack);
    }));
    if (write_.cpu_times != nullptr) write_.cpu_times->in_turns += ThreadCpuTime() - began;
    if (!copier.is_due_to_pause()) return absl::OkStatus();
    copier.ResetWork();
    size_t bytes = unfinished_.size() * sizeof(SeriesProgress) + copier.memory_bytes();
    for (const Output* output : open_) bytes += output->writer->peak_bytes();
    MR_TRY(reservation_.GrowTo(bytes));
    return write_.pause();
  }

  // The first pass takes the series from `begin` to `end`. A later one takes those of
  // `unfinished_`.
  absl::Status CopyRun(SeriesCopier& copier, Turns& turns, size_t run, size_t begin, size_t end,
                       block::QueuedPages& to_pack) {
    const size_t most_held = write_.threads > 1 ? kHeldBytesOfSeveral : kHeldBytesAlone;
    const auto deliver_if_due = [&]() -> absl::Status {
      if (copier.held_bytes() < most_held && !(copier.is_due_to_pause() && turns.IsReady(run)))
        return absl::OkStatus();
      MR_TRY(turns.Await(run));
      MR_TRY(Deliver(copier, to_pack));
      Pack(to_pack);
      return absl::OkStatus();
    };
    copier.StartRun(run);
    std::vector<SeriesProgress> left;
    for (size_t at = begin; at < end; ++at) {
      if (pass_.is_first()) {
        SeriesProgress progress = {at};
        MR_TRY(copier.Copy(progress, deliver_if_due));
        if (progress.left_from != SeriesProgress::kNothingLeft) left.push_back(progress);
      } else if (unfinished_[at].left_from <= pass_.range.max) {
        MR_TRY(copier.Copy(unfinished_[at], deliver_if_due));
      }
    }
    MR_TRY(turns.Await(run));
    std::ranges::copy(left, std::back_inserter(unfinished_));
    return Deliver(copier, to_pack);
  }

  absl::Status CopyPass(const storage::SeriesSet& series) {
    const size_t count = pass_.is_first() ? series.size() : unfinished_.size();
    const size_t runs = (count + series_in_run_ - 1) / series_in_run_;
    Turns turns(runs);
    const size_t threads = std::min(write_.threads, runs);
    // No lasting pool serves: a flush may need threads while those of a compaction stand still.
    if (threads > 1 && helpers_ == nullptr) helpers_ = NewThreadPool("write-blocks", threads);
    Share(threads, [&](size_t) {
      SeriesCopier copier(series, write_.layout, pass_);
      block::QueuedPages to_pack;
      while (const std::optional<size_t> run = turns.Claim()) {
        const size_t begin = *run * series_in_run_;
        const size_t end = std::min(count, begin + series_in_run_);
        turns.End(CopyRun(copier, turns, *run, begin, end, to_pack));
        Pack(to_pack);
      }
    });
    std::erase_if(unfinished_, [](const SeriesProgress& one) {
      return one.left_from == SeriesProgress::kNothingLeft;
    });
    return turns.status();
  }

  // The first pass meets every span, so their number and the newest are known by now.
  absl::Status FinishOpenBlocks(std::span<const MetricMetadata> metadata) {
    const auto share = [this](size_t tasks, absl::FunctionRef<void(size_t)> work) {
      Share(tasks, work);
    };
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
                                                    EncodeOrigin(origin), share));
      output->writer.reset();
    }
    return absl::OkStatus();
  }

  const PartitionedWrite& write_;
  BlockOrigin origin_;
  const size_t series_in_run_;
  WritePass pass_;
  std::map<Timestamp, Output> outputs_;
  std::vector<Output*> open_;
  std::deque<SeriesProgress> unfinished_;  // In the order of series.
  MemoryReservation reservation_;
  std::unique_ptr<Executor> helpers_;  // Null while one thread does all.
};

absl::StatusOr<std::vector<BlockEntry>> WriteInputs(const PartitionedWrite& write,
                                                    const Version& version,
                                                    std::vector<storage::MergeInput> inputs,
                                                    std::span<const MetricMetadata> metadata,
                                                    uint64_t samples, BlockOrigin origin) {
  Timestamp newest = kMinTime;
  for (const storage::MergeInput& input : inputs) newest = std::max(newest, input.range.max);
  MR_ASSIGN(const std::unique_ptr<storage::SeriesSet> series,
            storage::Merge(std::move(inputs), storage::ResetHints::kAsStored, write.context));
  origin.store_id = version.manifest.store_id;
  origin.applied_tombstone_id = version.manifest.last_tombstone;
  origin.first_generation = version.manifest.first_generation;
  origin.newest_sample = version.newest_sample();
  origin.obsolete_blocks = write.obsolete_blocks;
  return WritePartitions(write, *series, newest, metadata, std::move(origin), samples);
}

}  // namespace

absl::StatusOr<std::vector<BlockEntry>> WritePartitions(const PartitionedWrite& write,
                                                        const storage::SeriesSet& series,
                                                        Timestamp newest,
                                                        std::span<const MetricMetadata> metadata,
                                                        BlockOrigin origin, uint64_t samples) {
  return PartitionWriter(write, newest, std::move(origin), samples / (series.size() + 1))
      .Write(series, metadata);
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
  return WriteInputs(write, version, std::move(inputs), metadata, entry.head->store().samples(),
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
  uint64_t samples = 0;
  const auto group = std::make_shared<block::PrefetchGroup>();
  for (const size_t block : blocks) {
    MR_TRY(write.pause());
    samples += version.manifest.blocks[block].stats.samples;
    origin.inputs.push_back(version.manifest.blocks[block].name);
    MR_ASSIGN(inputs.emplace_back(), version.SelectBlock(block, {}, {}, write.context, {}, group));
    std::ranges::copy(expired, std::back_inserter(inputs.back().deletions));
    MR_ASSIGN(std::vector<MetricMetadata> more, version.MetadataOf(block, {}));
    MR_TRY(UniteMetadata(metadata, std::move(more)));
  }
  return WriteInputs(write, version, std::move(inputs), metadata, samples, std::move(origin));
}

}  // namespace millrace::db
