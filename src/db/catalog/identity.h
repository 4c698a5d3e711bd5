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
  // The manifest's count at the last snapshot. A manifest with a lower one is not this store's.
  uint64_t blocks_named = 0;
  // The latest snapshots that this state descends from, oldest first. It may replace a backup of
  // any of them.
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

// Call before a store gives up data that its backups may still have, so that it replaces none.
absl::Status ForgetSnapshots(io::FileSystem& fs, std::string_view dir);

}  // namespace millrace::db
