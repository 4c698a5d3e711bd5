#include "db/tools/repair.h"

#include <absl/container/flat_hash_map.h>

#include "base/text.h"
#include "base/time_text.h"
#include "db/cache/whole_block.h"
#include "db/catalog/identity.h"
#include "db/compaction/partition_writer.h"
#include "db/compaction/salvage.h"
#include "db/retention/retention.h"
#include "db/tools/loss_mark.h"
#include "db/tools/rebuild.h"
#include "db/write/wal_mark.h"
#include "io/files.h"

namespace millrace::db {
namespace {

// Builds heads from whatever records are intact. Lost records leave gaps in the ids in the WAL.
class Salvager {
 public:
  Salvager(Generation first_generation, RepairReport& report)
      : first_generation_(first_generation), report_(report) {}

  void Save(std::string_view bytes) {
    if (!record_.DecodeStored(bytes).ok()) {
      ++report_.malformed_records;
      report_.replaced_wal = true;
      return;
    }
    if (record_.generation < first_generation_) return;
    bool follows = heads_.empty() || record_.generation >= heads_.back().generation;
    if (heads_.empty() || record_.generation != heads_.back().generation) {
      heads_.push_back({record_.generation, std::make_shared<head::Head>()});
      ids_.clear();
    }
    head::Head& head = *heads_.back().head;
    follows &= record_.first_new_series == head.index().size();
    const absl::Status interned =
        record_.InternSeries(head.mutable_index(), [&](SeriesId logged, SeriesId id) {
          ids_[logged] = id;
          follows &= logged == id;
        });
    report_.replaced_wal |= !follows || !interned.ok();

    storage::SampleRows& rows = record_.rows;
    const size_t logged_samples = rows.size();
    rows.Filter([this](SeriesId logged, Timestamp) { return ids_.contains(logged); });
    for (SeriesId& series : rows.series) series = ids_[series];
    for (storage::SampleRows::ExemplarRow& exemplar : rows.exemplars)
      exemplar.series = ids_[exemplar.series];
    head.Apply(rows, record_.packed_metadata);
    ++report_.saved_records;
    report_.saved_samples += rows.size();
    report_.samples_without_labels += logged_samples - rows.size();
  }

  std::vector<HeadEntry> TakeHeads() { return std::move(heads_); }

 private:
  const Generation first_generation_;
  RepairReport& report_;
  WalRecord record_;
  std::vector<HeadEntry> heads_;
  absl::flat_hash_map<SeriesId, SeriesId> ids_;
};

absl::Status FindDamagedBlocks(io::FileSystem& fs, std::string_view dir, const Manifest& manifest,
                               objstore::Bucket* bucket, RepairReport& report) {
  MR_ASSIGN(const bool has_bucket, BelongsToBucket(fs, dir));
  bool is_right_bucket = false;
  absl::Status missing;
  for (const BlockEntry& block : manifest.blocks) {
    const std::string path = BlockPath(dir, block.name);
    const absl::Status local = block::VerifyBlock(fs, path, [](uint64_t) {});
    if (!IsDamage(local)) MR_TRY(local);
    if (local.ok()) continue;
    absl::Status checked = has_bucket ? absl::OkStatus() : local;
    if (bucket != nullptr) {
      checked = block::VerifyBlock(OpenBlockObject(*bucket, block.name, block.stats.bytes),
                                   BlockPath(bucket->name(), block.name), [](uint64_t) {});
      if (!IsDamage(checked)) MR_TRY(checked);
      if (absl::IsNotFound(checked)) missing = checked;
      is_right_bucket |= !absl::IsNotFound(checked);
    }
    if (!checked.ok()) {
      report.removed_blocks.push_back({path, std::string(checked.message()), block.stats.range});
    } else if (!absl::IsNotFound(local)) {
      report.evicted_blocks.push_back({path, std::string(local.message()), block.stats.range});
    }
  }
  // Under a wrong prefix every block is missing, and a repair would drop them all.
  if (missing.ok() || is_right_bucket) return absl::OkStatus();
  for (const BlockEntry& block : manifest.blocks) {
    absl::Status found = bucket->GetRange(BlockKey(block.name), 0, 1).status();
    if (!absl::IsNotFound(found)) return found;
  }
  return absl::FailedPreconditionError(
      Cat(bucket->name(), " has none of the blocks of ", dir, ": ", missing.message()));
}

// Rebuilds it if need be. Its damaged blocks are in the report.
absl::StatusOr<LoadedManifest> FindManifest(io::FileSystem& fs, std::string_view dir,
                                            objstore::Bucket* bucket, RepairReport& report) {
  absl::StatusOr<LoadedManifest> loaded = LoadManifest(fs, dir);
  if (loaded.ok()) MR_TRY(FindDamagedBlocks(fs, dir, loaded->manifest, bucket, report));
  if (!IsDamage(loaded.status())) return loaded;
  MR_ASSIGN(const bool has_bucket, BelongsToBucket(fs, dir));
  if (has_bucket) {
    return absl::FailedPreconditionError(
        Cat("the manifest of ", dir,
            " is lost, and one made from its files would lack the blocks "
            "that are only in the bucket. Move the directory aside, and start on an empty one"));
  }
  MR_ASSIGN(Manifest rebuilt, RebuildManifest(fs, dir, report));
  return LoadedManifest{std::move(rebuilt)};
}

// Moves the salvaged heads into blocks, in `manifest`, which then needs no WAL.
absl::Status FlushSalvage(io::FileSystem& fs, std::string_view dir, int64_t now_ms,
                          std::vector<HeadEntry> heads, Manifest& manifest) {
  Version version = {.heads = std::move(heads)};
  const auto name_block = [&](Timestamp start) {
    return BlockName(start, now_ms, ++manifest.blocks_named);
  };
  const auto no_pause = [] { return absl::OkStatus(); };
  const PartitionedWrite write = {fs, dir, SpanLayout({PartitionWidth({}, {})}), name_block,
                                  no_pause};
  for (size_t head = 0; head < version.heads.size(); ++head) {
    version.manifest = manifest;
    MR_ASSIGN(const std::vector<BlockEntry> written, WriteHead(write, version, head, now_ms));
    manifest.blocks.insert(manifest.blocks.end(), written.begin(), written.end());
    manifest.first_generation =
        std::max(manifest.first_generation, version.heads[head].generation + 1);
  }
  manifest.newest_sample = std::max(manifest.newest_sample, version.newest_sample());
  manifest.replay_from = {};
  return absl::OkStatus();
}

absl::StatusOr<SalvagedBlock> SalvageOffline(io::FileSystem& fs, std::string_view dir,
                                             int64_t now_ms, const BlockEntry& entry,
                                             Manifest& manifest) {
  constexpr size_t kCacheBytes = 64 << 20;
  const auto name_block = [&](Timestamp start) {
    return BlockName(start, now_ms, ++manifest.blocks_named);
  };
  const auto no_pause = [] { return absl::OkStatus(); };
  const PartitionedWrite write = {fs, dir, SpanLayout({PartitionWidth({}, manifest.retention)}),
                                  name_block, no_pause};
  const auto damaged =
      block::OpenBlock(fs, BlockPath(dir, entry.name), block::NewBlockCache(kCacheBytes));
  return WriteSoundSeries(write, manifest, entry, *damaged);
}

}  // namespace

absl::StatusOr<RepairReport> RepairDataDir(io::FileSystem& fs, const Clock& clock,
                                           std::string_view dir, objstore::Bucket* bucket) {
  MR_ASSIGN(const std::unique_ptr<io::FileLock> lock, fs.Lock(dir));
  RepairReport report;
  MR_ASSIGN(LoadedManifest loaded, FindManifest(fs, dir, bucket, report));
  Manifest& manifest = loaded.manifest;
  const std::string wal_dir = io::JoinPath(dir, kWalDir);
  MR_TRY(io::MakeDirs(fs, wal_dir));
  MR_TRY(io::MakeDirs(fs, io::JoinPath(dir, kBlocksDir)));

  MR_ASSIGN(const uint64_t known_segment, ReadWalMark(fs, dir));
  Salvager salvager(manifest.first_generation, report);
  MR_TRY(wal::ScanWal(
      fs, wal_dir, manifest.replay_from,
      [&](std::string_view record, wal::WalPosition) {
        salvager.Save(record);
        return absl::OkStatus();
      },
      [&](const wal::WalDamage& damage) {
        if (!damage.is_torn_tail) report.lost_wal_parts.push_back(damage);
      },
      known_segment));
  report.replaced_wal |= !report.lost_wal_parts.empty();
  const bool may_lose_data =
      report.replaced_wal || !report.removed_blocks.empty() || report.rebuilt;
  if (!may_lose_data && !loaded.one_copy_is_damaged && report.evicted_blocks.empty())
    return RepairReport();

  const int64_t now_ms = clock.NowMs();
  report.kept_in =
      io::JoinPath(dir, Cat(kRepairDirPrefix, FormatTimeAs(kFileNameTimeFormat, now_ms)));
  MR_TRY(io::MakeDirs(fs, io::JoinPath(report.kept_in, kBlocksDir)));
  const absl::StatusOr<std::string> original = io::ReadFile(fs, io::JoinPath(dir, kManifestName));
  if (!absl::IsNotFound(original.status())) {
    MR_TRY(original.status());
    MR_TRY(io::ReplaceFile(fs, report.kept_in, kManifestName, *original));
  }
  if (may_lose_data) {
    MR_TRY(ForgetSnapshots(fs, dir));
    MR_TRY(MarkLoss(fs, dir));
  }
  for (const DamagedFile& damaged : report.removed_blocks) {
    const auto block =
        std::ranges::find(manifest.blocks, damaged.path,
                          [dir](const BlockEntry& entry) { return BlockPath(dir, entry.name); });
    const absl::Status kept = fs.Link(damaged.path, BlockPath(report.kept_in, block->name));
    if (!absl::IsNotFound(kept)) MR_TRY(kept);
    MR_ASSIGN(const SalvagedBlock salvaged, SalvageOffline(fs, dir, now_ms, *block, manifest));
    report.saved_series.push_back({salvaged.saved_series, block->stats.series});
    manifest.obsolete_blocks.push_back(block->name);
    manifest.blocks.insert(manifest.blocks.erase(block), salvaged.blocks.begin(),
                           salvaged.blocks.end());
  }
  for (const DamagedFile& damaged : report.evicted_blocks) {
    const std::string name = damaged.path.substr(damaged.path.rfind('/') + 1);
    MR_TRY(fs.Link(damaged.path, BlockPath(report.kept_in, name)));
  }
  MR_TRY(fs.SyncDir(io::JoinPath(report.kept_in, kBlocksDir)));
  for (const DamagedFile& damaged : report.evicted_blocks) MR_TRY(fs.Remove(damaged.path));

  // Move the WAL last. If the repair is interrupted, running it again then finishes the work.
  if (report.replaced_wal) MR_TRY(FlushSalvage(fs, dir, now_ms, salvager.TakeHeads(), manifest));
  MR_TRY(SaveManifest(fs, dir, manifest));
  if (report.replaced_wal) {
    MR_TRY(RemoveWalMark(fs, dir));
    MR_TRY(fs.Rename(wal_dir, io::JoinPath(report.kept_in, kWalDir)));
    MR_TRY(fs.SyncDir(report.kept_in));
    MR_TRY(fs.SyncDir(dir));
  }
  return report;
}

}  // namespace millrace::db
