#pragma once

// The file that tells one store from another, and a store from an older copy of itself. The format
// is in docs/formats/identity.md.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "db/catalog/manifest.h"

namespace millrace::db {

inline constexpr std::string_view kIdentityName = "IDENTITY";

struct StoreIdentity {
  static constexpr size_t kMaxSnapshots = 5000;

  std::string id;  // 32 random hexadecimal digits.
  // Manifest::blocks_named at the last snapshot. A manifest with a lower count belongs to other
  // data.
  uint64_t blocks_named = 0;
  // The latest snapshots in this store's history, oldest first. A backup of the store may overwrite
  // a backup of any of them.
  std::vector<std::string> snapshots;

  void AddSnapshot(std::string_view name, const Manifest& manifest);
};

// Returns NotFound, DataLoss, or FailedPrecondition for a newer format.
absl::StatusOr<StoreIdentity> LoadIdentity(io::FileSystem& fs, std::string_view dir);

// Atomic. After an error the directory has the old identity or the new one.
absl::Status SaveIdentity(io::FileSystem& fs, std::string_view dir, const StoreIdentity& identity);

// The identity of a data directory that has just been recovered to `manifest`. Makes a new one if
// the file is missing, damaged, or left from other data. A full disk is no error: the next snapshot
// saves it.
absl::StatusOr<StoreIdentity> OpenIdentity(io::FileSystem& fs, std::string_view dir,
                                           const Manifest& manifest, bool is_new_store);

// Call this before the store discards data that its backups may still hold. Later backups then
// overwrite none of the earlier ones.
absl::Status ForgetSnapshots(io::FileSystem& fs, std::string_view dir);

}  // namespace millrace::db
