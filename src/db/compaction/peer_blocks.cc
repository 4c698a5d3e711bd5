// The changes of blocks that a repair from peers makes: see db/tools/replica_store.h.

#include <algorithm>

#include <absl/cleanup/cleanup.h>

#include "base/log.h"
#include "base/text.h"
#include "base/time_text.h"
#include "db/cache/remote_block.h"
#include "db/compaction/maintenance.h"
#include "db/compaction/salvage.h"
#include "db/tools/replica_store.h"
#include "io/files.h"

namespace millrace::db {
namespace {

absl::Status ReportUncovered(const block::QueryableBlock& older, TimeRange range,
                             const SalvagedBlock& salvaged, const SalvageEvents& events) {
  MR_ASSIGN(const auto list, older.Select({}, range, {.cache_samples = false}));
  const std::unique_ptr<storage::SeriesIterator> iter = list->NewIterator();
  for (size_t index = 0; index < list->size(); ++index) {
    MR_TRY(iter->Seek(index));
    if (salvaged.knows_all_lost && !salvaged.lost.contains(Labels(iter->labels()))) continue;
    while (true) {
      MR_ASSIGN(const storage::SampleBatchView samples, iter->Next());
      if (samples.empty()) break;
      MR_TRY(events.on_uncovered(iter->labels(), samples.times));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<bool> Maintenance::IsDamaged(const BlockFile& file) const {
  const absl::Status checked = block::VerifyBlock(environment_.fs, file.path(), [](uint64_t) {});
  // The bucket's copy stands in, unless a read has shown it to be damaged too.
  if (const RemoteBlock* const remote = file.remote().get();
      IsDamage(checked) && remote != nullptr &&
      (remote->is_uploaded() || absl::IsNotFound(checked)))
    return remote->health() == RemoteBlock::Health::kDamaged;
  if (IsDamage(checked)) return true;
  if (!absl::IsFailedPrecondition(checked)) MR_TRY(checked);  // A newer format is no damage.
  return false;
}

absl::Status Maintenance::SalvageBlock(const std::string& name, const SalvageEvents& events) {
  ++requests_;
  const absl::Cleanup done = [this] { --requests_; };
  const MutexLock lock(rewrite_mutex_);
  Version version = *catalog_.current();
  version.heads.clear();
  const std::vector<BlockEntry>& blocks = version.manifest.blocks;
  const size_t block = std::ranges::find(blocks, name, &BlockEntry::name) - blocks.begin();
  if (block == blocks.size()) return absl::OkStatus();
  const TimeRange range = blocks[block].stats.range;
  io::FileSystem& fs = environment_.fs;

  const auto yield_to_flush = [this] { return YieldToFlush(); };
  MR_ASSIGN(const SalvagedBlock salvaged,
            WriteSoundSeries(NewWrite(LayoutOf(version), nullptr, yield_to_flush), version.manifest,
                             blocks[block], version.files[block]->queryable()));
  absl::Cleanup discard = [&] {
    for (const BlockEntry& entry : salvaged.blocks)
      fs.Remove(BlockPath(options_.dir, entry.name)).IgnoreError();
  };
  for (size_t older = 0; older < block; ++older) {
    if (!blocks[older].stats.range.Overlaps(range)) continue;
    const absl::Status reported =
        ReportUncovered(version.files[older]->queryable(), range, salvaged, events);
    if (!IsDamage(reported)) MR_TRY(reported);
  }
  const std::string kept_in =
      io::JoinPath(options_.dir, Cat(kRepairDirPrefix,
                                     FormatTimeAs(kFileNameTimeFormat, environment_.clock.NowMs()),
                                     kMendedDirSuffix));
  MR_TRY(io::MakeDirs(fs, io::JoinPath(kept_in, kBlocksDir)));
  const absl::Status kept = fs.Link(version.files[block]->path(), BlockPath(kept_in, name));
  if (!absl::IsNotFound(kept) && !absl::IsAlreadyExists(kept)) MR_TRY(kept);
  MR_TRY(fs.SyncDir(io::JoinPath(kept_in, kBlocksDir)));

  std::move(discard).Cancel();
  FinishWrite(salvaged.blocks);
  events.before_commit();
  MR_TRY(catalog_.Commit([&](Manifest& manifest) {
    const auto place =
        manifest.blocks.erase(std::ranges::find(manifest.blocks, name, &BlockEntry::name));
    manifest.blocks.insert(place, salvaged.blocks.begin(), salvaged.blocks.end());
  }));
  catalog_.RecordChange(range);
  Log(LogLevel::kWarn, "replaced a damaged block with its sound series; peers give the others",
      {{"kept", BlockPath(kept_in, name)},
       {"series", blocks[block].stats.series},
       {"saved_series", salvaged.saved_series}});
  return absl::OkStatus();
}

absl::StatusOr<uint64_t> Maintenance::AdoptBlocks(
    std::vector<std::unique_ptr<io::ReadableFile>> files, TimeRange range,
    TombstoneId last_tombstone) {
  io::FileSystem& fs = environment_.fs;
  const int64_t now_ms = environment_.clock.NowMs();
  const Manifest before = catalog_.current()->manifest;
  const int64_t lowest_rank = before.blocks.empty() ? 0 : before.blocks.front().rank.front();
  BlockOrigin origin = {.store_id = before.store_id,
                        .batch_size = files.size(),
                        .flushed_ms = now_ms,
                        .applied_tombstone_id = last_tombstone,
                        .metadata_time = range.max,
                        .first_generation = before.first_generation,
                        .newest_sample = std::max(before.newest_sample, range.max),
                        .obsolete_blocks = catalog_.ObsoleteBlocks()};
  std::vector<BlockEntry> adopted;
  const auto path_of = [this](const BlockEntry& entry) {
    return BlockPath(options_.dir, entry.name);
  };
  absl::Cleanup discard = [&] {
    for (const BlockEntry& entry : adopted) {
      fs.Remove(Cat(path_of(entry), kPartialBlockSuffix)).IgnoreError();
      fs.Remove(path_of(entry)).IgnoreError();
    }
  };
  uint64_t samples = 0;
  for (std::unique_ptr<io::ReadableFile>& file : files) {
    MR_TRY(CheckStopped());
    disk_.Refresh();
    if (file->size() > disk_.SpareBytes())
      return absl::ResourceExhaustedError("the disk has no room for the block");
    origin.rank = {std::min<int64_t>(lowest_rank, 0) - 1, std::ssize(adopted)};
    BlockEntry& entry =
        adopted.emplace_back(BlockEntry{.name = catalog_.NameBlock(range.min, now_ms),
                                        .flushed_ms = now_ms,
                                        .applied_tombstone_id = last_tombstone,
                                        .rank = origin.rank});
    origin.batch = adopted.front().name;
    MR_ASSIGN(entry.stats,
              block::CopyBlock(std::move(file), fs, Cat(path_of(entry), kPartialBlockSuffix),
                               EncodeOrigin(origin)));
    if (entry.stats.range.empty()) entry.stats.range = {range.max, range.max};
    if (!range.Covers(entry.stats.range))
      return absl::InvalidArgumentError("the block has other times than the peer has said");
    samples += entry.stats.samples;
  }
  for (const BlockEntry& entry : adopted)
    MR_TRY(fs.Rename(Cat(path_of(entry), kPartialBlockSuffix), path_of(entry)));
  MR_TRY(fs.SyncDir(io::JoinPath(options_.dir, kBlocksDir)));

  bool is_overtaken = false;
  const absl::Status committed = catalog_.Commit([&](Manifest& manifest) {
    is_overtaken = manifest.last_tombstone != last_tombstone;
    if (is_overtaken) return;
    manifest.blocks.insert(manifest.blocks.begin(), adopted.begin(), adopted.end());
    manifest.newest_sample = std::max(manifest.newest_sample, range.max);
  });
  if (is_overtaken) return absl::UnavailableError("a delete came while the blocks were copied");
  std::move(discard).Cancel();
  MR_TRY(committed);
  catalog_.RecordChange(range);
  return samples;
}

}  // namespace millrace::db
