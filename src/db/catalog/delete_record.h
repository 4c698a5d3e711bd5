#pragma once

// A second copy of the tombstones, from which a rebuilt manifest gets them back. It follows the
// manifest, so it keeps no selector that the manifest has let go. docs/formats/manifest.md has the
// format.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "db/catalog/manifest.h"

namespace millrace::db {

inline constexpr std::string_view kDeleteRecordName = "DELETES";

// For one thread at a time.
class DeleteRecord {
 public:
  DeleteRecord(io::FileSystem& fs, std::string dir) : fs_(fs), dir_(std::move(dir)) {}

  // Does nothing unless the tombstones have changed since it last succeeded. `manifest` must be
  // durable. `obsolete` is as Catalog::ObsoleteBlocks().
  absl::Status Follow(const Manifest& manifest, std::vector<std::string> obsolete);

 private:
  io::FileSystem& fs_;
  const std::string dir_;
  // The last id and the number of tombstones. Ids only rise, so one of them changes with the set.
  std::optional<std::pair<TombstoneId, size_t>> saved_;
};

// Empty if the file is missing or damaged. Besides the tombstones, the result says which heads were
// flushed and which blocks replaced, since those may hold the samples of a tombstone that has gone.
// It lists only blocks that have no origin to tell which tombstones apply to them.
absl::StatusOr<std::optional<Manifest>> LoadDeleteRecord(io::FileSystem& fs, std::string_view dir);

}  // namespace millrace::db
