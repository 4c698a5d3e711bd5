#pragma once

#include <string>
#include <vector>

#include "db/catalog/manifest.h"

namespace millrace::db {

// Makes blocks/ agree with the manifest, at startup. It removes only partial blocks, and those that
// the manifest calls obsolete. Any other unlisted block may be the only copy of its samples, as
// when an older manifest was put in: it moves to set-aside/.
// The copies of tails that were cut off the WAL move there too.
absl::Status SettleStrayBlocks(io::FileSystem& fs, const std::string& dir, const Manifest& manifest,
                               bool has_bucket);

// How many of those copies set-aside/ holds.
size_t CountCutTails(io::FileSystem& fs, const std::string& dir);

// Moves the blocks that the manifest lists back from set-aside/.
absl::Status TakeBackBlocks(io::FileSystem& fs, const std::string& dir, const Manifest& manifest);

// The paths of the snapshots and set-aside files, which deletes and retention do not change.
absl::StatusOr<std::vector<std::string>> ListUntouchedCopies(io::FileSystem& fs,
                                                             const std::string& dir);

}  // namespace millrace::db
