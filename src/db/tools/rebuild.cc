#include "db/tools/rebuild.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/text.h"
#include "block/block.h"
#include "db/catalog/block_origin.h"
#include "db/catalog/delete_record.h"
#include "db/catalog/identity.h"
#include "io/files.h"
#include "wal/format.h"

namespace millrace::db {
namespace {

// Version 1 blocks are converted in the order of their writes, so those that are left rank above
// the converted ones, whose second number is a place in a manifest.
constexpr int64_t kFirstGuessedRank = int64_t{1} << 40;

struct FoundBlock {
  BlockEntry entry;
  BlockOrigin origin;  // Only the rank is set, and guessed, unless it `has_origin`.
  bool has_origin = false;
  absl::Status damage;
};

absl::StatusOr<FoundBlock> InspectBlock(io::FileSystem& fs, std::string_view dir,
                                        const std::string& name) {
  const std::string path = BlockPath(dir, name);
  FoundBlock found = {.entry = {name}, .damage = block::VerifyBlock(fs, path, [](uint64_t) {})};
  const absl::StatusOr<block::BlockDescription> described =
      block::OpenBlock(fs, path, block::NewBlockCache(0))->Describe();
  for (const absl::Status& status : {found.damage, described.status()}) {
    if (!IsDamage(status)) MR_TRY(status);
  }
  found.damage.Update(described.status());
  if (!described.ok()) return found;

  BlockOrigin& origin = found.origin;
  if (std::optional<BlockOrigin> decoded = DecodeOrigin(described->origin)) {
    origin = *std::move(decoded);
    found.has_origin = true;
  } else {
    origin.rank = {0,
                   WrappingAdd(kFirstGuessedRank, static_cast<int64_t>(NumberInBlockName(name)))};
    origin.newest_sample = described->stats.range.max;
  }
  found.entry = {.name = name,
                 .stats = described->stats,
                 .flushed_ms = origin.flushed_ms,
                 .applied_tombstone_id = origin.applied_tombstone_id,
                 .format_version = described->version,
                 .rank = origin.rank};
  return found;
}

absl::StatusOr<std::vector<FoundBlock>> InspectBlocks(io::FileSystem& fs, std::string_view dir) {
  MR_ASSIGN(const std::vector<io::DirEntry> files,
            io::ListIfPresent(fs, io::JoinPath(dir, kBlocksDir)));
  std::vector<FoundBlock> blocks;
  for (const io::DirEntry& file : files) {
    if (file.is_dir || !file.name.ends_with(kBlockSuffix)) continue;
    MR_ASSIGN(blocks.emplace_back(), InspectBlock(fs, dir, file.name));
  }
  return blocks;
}

// The identity's id if blocks carry it, and otherwise the id that most bytes carry.
std::string ChooseStore(std::span<const FoundBlock> blocks, const std::string& identity_id) {
  std::map<std::string, uint64_t> bytes;
  for (const FoundBlock& block : blocks) {
    if (!block.origin.store_id.empty()) bytes[block.origin.store_id] += block.entry.stats.bytes;
  }
  if (bytes.empty() || bytes.contains(identity_id)) return identity_id;
  return std::ranges::max_element(bytes, {}, [](const auto& one) { return one.second; })->first;
}

// The sound blocks of each flush and rewrite, apart from those that are `excluded`.
using BlockBatch = std::vector<const FoundBlock*>;
std::vector<BlockBatch> GroupIntoBatches(std::span<const FoundBlock> blocks,
                                         const std::set<std::string>& excluded) {
  std::map<std::string, BlockBatch> by_name;
  for (const FoundBlock& block : blocks) {
    if (block.has_origin && block.damage.ok() && !excluded.contains(block.entry.name))
      by_name[block.origin.batch].push_back(&block);
  }
  std::vector<BlockBatch> batches;
  batches.reserve(by_name.size());
  for (auto& [name, batch] : by_name) batches.push_back(std::move(batch));
  return batches;
}

bool IsWholeBatch(const BlockBatch& batch) { return batch.size() == batch[0]->origin.batch_size; }

// A rewrite's inputs are removed only after its commit. So its batch stands for them if it is
// whole, or if one of them is gone. Otherwise the inputs are all there, and the batch is not
// needed.
std::set<std::string> FindReplacedBlocks(std::span<const FoundBlock> blocks,
                                         std::span<const std::string> known) {
  std::set<std::string> obsolete(known.begin(), known.end());
  for (const FoundBlock& block : blocks)
    obsolete.insert(block.origin.obsolete_blocks.begin(), block.origin.obsolete_blocks.end());
  std::set<std::string> usable;
  for (const FoundBlock& block : blocks) {
    if (block.damage.ok() && !obsolete.contains(block.entry.name)) usable.insert(block.entry.name);
  }
  std::set<std::string> replaced = obsolete;
  for (const BlockBatch& batch : GroupIntoBatches(blocks, obsolete)) {
    const std::vector<std::string>& inputs = batch[0]->origin.inputs;
    if (inputs.empty()) continue;
    const auto is_usable = [&usable](const std::string& name) { return usable.contains(name); };
    if (IsWholeBatch(batch) || !std::ranges::all_of(inputs, is_usable)) {
      replaced.insert(inputs.begin(), inputs.end());
    } else {
      for (const FoundBlock* block : batch) replaced.insert(block->entry.name);
    }
  }
  return replaced;
}

struct LoggedHeads {
  std::optional<uint64_t> first_segment;
  std::map<Generation, wal::WalPosition> ends;  // Of each head's last record.
};

absl::StatusOr<LoggedHeads> FindLoggedHeads(io::FileSystem& fs, const std::string& wal_dir) {
  LoggedHeads logged;
  MR_ASSIGN(const std::vector<io::DirEntry> files, io::ListIfPresent(fs, wal_dir));
  for (const io::DirEntry& file : files) {
    if (const std::optional<uint64_t> number = wal::ParseSegmentName(file.name))
      logged.first_segment = std::min(*number, logged.first_segment.value_or(*number));
  }
  if (!logged.first_segment) return logged;
  WalRecord record;
  MR_TRY(wal::ScanWal(
      fs, wal_dir, {*logged.first_segment, 0},
      [&](std::string_view bytes, wal::WalPosition end) {
        if (record.DecodeStored(bytes).ok()) logged.ends[record.generation] = end;
        return absl::OkStatus();
      },
      [](const wal::WalDamage&) {}));
  return logged;
}

// A head is replayed unless the blocks are known to hold all that the WAL has of it. If it had been
// flushed after all, replay only writes the same samples again.
void SkipFlushedHeads(std::span<const FoundBlock> blocks, const LoggedHeads& logged,
                      Manifest& manifest) {
  Generation& first = manifest.first_generation;
  for (const BlockBatch& batch : GroupIntoBatches(blocks, {})) {
    const BlockOrigin& origin = batch[0]->origin;
    const auto end = logged.ends.find(origin.flushed_generation);
    if (end == logged.ends.end() || (IsWholeBatch(batch) && end->second <= origin.sealed_at))
      first = std::max(first, origin.flushed_generation + 1);
  }
  manifest.replay_from = {logged.first_segment.value_or(0), 0};
  for (const auto& [generation, end] : logged.ends) {
    if (generation < first) manifest.replay_from = std::max(manifest.replay_from, end);
  }
}

// Gives `manifest` the tombstones of `record`, and spares the blocks that hold later writes.
void RestoreDeletes(const Manifest& record, std::span<FoundBlock> blocks, Manifest& manifest) {
  manifest.tombstones = record.tombstones;
  manifest.last_tombstone = std::max(manifest.last_tombstone, record.last_tombstone);
  manifest.first_generation = std::max(manifest.first_generation, record.first_generation);
  for (FoundBlock& block : blocks) {
    TombstoneId& applied = block.entry.applied_tombstone_id;
    const auto listed = std::ranges::find(record.blocks, block.entry.name, &BlockEntry::name);
    if (listed != record.blocks.end()) applied = std::max(applied, listed->applied_tombstone_id);
    // A flush may have begun before the commit of a tombstone that does not apply to its head.
    for (const Tombstone& tombstone : record.tombstones) {
      if (tombstone.max_generation < block.origin.flushed_generation)
        applied = std::max(applied, tombstone.id);
    }
  }
}

void ListFoundBlocks(std::string_view dir, std::vector<FoundBlock> blocks, Manifest& manifest,
                     RepairReport& report) {
  for (FoundBlock& block : blocks) {
    BlockEntry& entry = block.entry;
    if (!block.damage.ok()) {
      report.removed_blocks.push_back(
          {BlockPath(dir, entry.name), std::string(block.damage.message()), entry.stats.range});
    } else {
      ++report.rebuilt->blocks;
      report.rebuilt->blocks_without_origin += !block.has_origin;
    }
    if (entry.stats.range.empty()) {
      const Timestamp time = block.has_origin ? block.origin.metadata_time : manifest.newest_sample;
      entry.stats.range = {time, time};
    }
    manifest.blocks.push_back(std::move(entry));
  }
  std::ranges::sort(manifest.blocks, {}, [](const BlockEntry& entry) {
    return std::tuple<const BlockRank&, uint64_t>(entry.rank, NumberInBlockName(entry.name));
  });
}

}  // namespace

absl::StatusOr<Manifest> RebuildManifest(io::FileSystem& fs, std::string_view dir,
                                         RepairReport& report) {
  MR_ASSIGN(std::vector<FoundBlock> blocks, InspectBlocks(fs, dir));
  MR_ASSIGN(const LoggedHeads logged, FindLoggedHeads(fs, io::JoinPath(dir, kWalDir)));
  if (blocks.empty() && !logged.first_segment) {
    return absl::NotFoundError(
        Cat(dir, " has no usable ", kManifestName, ", and neither blocks nor a WAL of Millrace"));
  }
  const absl::StatusOr<StoreIdentity> loaded = LoadIdentity(fs, dir);
  if (!IsDamage(loaded.status())) MR_TRY(loaded.status());
  const StoreIdentity identity = loaded.value_or(StoreIdentity());

  Manifest manifest = {.blocks_named = identity.blocks_named,
                       .store_id = ChooseStore(blocks, identity.id)};
  // The next start then ignores --storage.tsdb.retention.end-grace, which may be left over.
  manifest.retention.started_with_end_grace = true;
  RebuildReport& rebuilt = report.rebuilt.emplace();
  rebuilt.has_wal = logged.first_segment.has_value();
  std::erase_if(blocks, [&](const FoundBlock& block) {
    const std::string& id = block.origin.store_id;
    if (id.empty() || id == manifest.store_id) return false;
    rebuilt.foreign_blocks.push_back(BlockPath(dir, block.entry.name));
    return true;
  });
  for (const FoundBlock& block : blocks) {
    const BlockOrigin& origin = block.origin;
    manifest.first_generation = std::max(manifest.first_generation, origin.first_generation);
    manifest.newest_sample = std::max(manifest.newest_sample, origin.newest_sample);
    manifest.blocks_named = std::max(manifest.blocks_named, NumberInBlockName(block.entry.name));
    manifest.last_tombstone = std::max(manifest.last_tombstone, origin.applied_tombstone_id);
  }
  MR_ASSIGN(const std::optional<Manifest> record, LoadDeleteRecord(fs, dir));
  std::vector<std::string> obsolete;
  if (record &&
      (blocks.empty() || manifest.store_id.empty() || record->store_id == manifest.store_id)) {
    RestoreDeletes(*record, blocks, manifest);
    rebuilt.deletes = manifest.tombstones.size();
    obsolete = record->obsolete_blocks;
  }
  const std::set<std::string> replaced = FindReplacedBlocks(blocks, obsolete);
  rebuilt.replaced_blocks = std::erase_if(
      blocks, [&](const FoundBlock& block) { return replaced.contains(block.entry.name); });
  SkipFlushedHeads(blocks, logged, manifest);
  ListFoundBlocks(dir, std::move(blocks), manifest, report);
  return manifest;
}

}  // namespace millrace::db
