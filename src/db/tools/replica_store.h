#pragma once

// The side of a database that only its repair from peers uses: see peers/node.h.

#include <memory>
#include <span>
#include <string>
#include <vector>

#include <absl/functional/function_ref.h>

#include "db/catalog/version.h"
#include "db/db.h"

namespace millrace::db {

// Ends the name of a folder with a damaged block that peers have replaced.
inline constexpr std::string_view kMendedDirSuffix = "-mended";

// Takes the place of a database's calls of the same names. Thread-safe.
class ReplicaHooks {
 public:
  virtual ~ReplicaHooks() = default;

  // `store` does the database's own write of `batch`, and is valid until this returns.
  virtual void Write(storage::WriteBatch& batch, storage::Appender::Done done,
                     absl::FunctionRef<void(storage::Appender::Done)> store) = 0;
  virtual absl::Status Delete(std::vector<Selector> selectors, TimeRange range) = 0;
  // These two come before and after the database's own.
  virtual absl::Status BeforeCleanTombstones() = 0;
  virtual absl::Status CleanTombstones(const storage::ReadContext& context) = 0;
};

// Both are called before a damaged block is replaced.
struct SalvageEvents {
  // For the samples of older blocks that a lost series may have overwritten.
  absl::FunctionRef<absl::Status(LabelsView, std::span<const Timestamp>)> on_uncovered;
  absl::FunctionRef<void()> before_commit;
};

// Thread-safe.
class ReplicaStore {
 public:
  // `db` is from Db::Open().
  static ReplicaStore& Of(Db& db) { return dynamic_cast<ReplicaStore&>(db); }
  virtual ~ReplicaStore() = default;

  // Null removes them. No write or delete may begin meanwhile.
  virtual void SetHooks(ReplicaHooks* hooks) = 0;

  // As Db::Write(), but no hook, rule or limit applies: a peer has admitted it all already.
  virtual void WriteRepair(storage::WriteBatch& batch, storage::Appender::Done done) = 0;
  // As Db::Delete(), without the hook.
  virtual absl::Status DeleteHere(std::vector<Selector> selectors, TimeRange range) = 0;
  // These two set the manifest's fields of those names.
  virtual absl::Status SetPeerDeletes(PeerDeletes deletes) = 0;
  virtual void SetSideFiles(std::vector<SideFile> files) = 0;

  // Copies another store's blocks, which lie inside `range` and are ordered from the oldest write
  // to the newest. They count as written before all that this store has. Takes all of them or none,
  // and returns their number of samples. Fails if there has been a tombstone after
  // `last_tombstone`.
  virtual absl::StatusOr<uint64_t> AdoptBlocks(std::vector<std::unique_ptr<io::ReadableFile>> files,
                                               TimeRange range, TombstoneId last_tombstone) = 0;

  // Checks every byte of the local file. A block that the bucket has a sound copy of is not
  // damaged.
  virtual absl::StatusOr<bool> IsDamaged(const BlockFile& file) = 0;
  // Replaces a damaged block with its sound series, and keeps the file: see kMendedDirSuffix.
  // A block that is gone is no error.
  virtual absl::Status SalvageBlock(const std::string& name, const SalvageEvents& events) = 0;
};

}  // namespace millrace::db
