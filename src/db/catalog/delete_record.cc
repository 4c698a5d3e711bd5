#include "db/catalog/delete_record.h"

#include <algorithm>

#include "io/files.h"

namespace millrace::db {

absl::Status DeleteRecord::Follow(const Manifest& manifest, std::vector<std::string> obsolete) {
  const std::pair state(manifest.last_tombstone, manifest.tombstones.size());
  if (saved_ == state) return absl::OkStatus();
  Manifest record = {.last_tombstone = manifest.last_tombstone,
                     .tombstones = manifest.tombstones,
                     .store_id = manifest.store_id};
  if (manifest.last_tombstone > 0) {
    record.first_generation = manifest.first_generation;
    record.obsolete_blocks = std::move(obsolete);
    std::ranges::copy_if(manifest.blocks, std::back_inserter(record.blocks),
                         [](const BlockEntry& block) { return block.format_version == 1; });
  }
  MR_TRY(io::ReplaceFile(fs_, dir_, kDeleteRecordName, EncodeManifest(record)));
  saved_ = state;
  return absl::OkStatus();
}

absl::StatusOr<std::optional<Manifest>> LoadDeleteRecord(io::FileSystem& fs, std::string_view dir) {
  absl::StatusOr<LoadedManifest> loaded = LoadManifest(fs, dir, kDeleteRecordName);
  if (IsDamage(loaded.status())) return std::nullopt;
  MR_TRY(loaded.status());
  return std::move(loaded->manifest);
}

}  // namespace millrace::db
