#pragma once

#include <vector>

#include "base/mutex.h"
#include "db/compaction/family_deletes.h"
#include "db/compaction/maintenance.h"

namespace millrace::db {

class ReplicaHooks;

// Carries out a database's deletes, from the tombstone to the erasure of the files. Thread-safe.
class Deleter {
 public:
  // All must outlive it.
  Deleter(const DbEnvironment& environment, const DbOptions& options, Catalog& catalog,
          Committer& committer, Maintenance& maintenance)
      : environment_(environment),
        options_(options),
        catalog_(catalog),
        committer_(committer),
        maintenance_(maintenance) {}

  // As Db's calls of these names, on this node alone. `hooks` may be null.
  absl::Status Delete(std::vector<Selector> selectors, TimeRange range);
  absl::Status CleanTombstones(ReplicaHooks* hooks, const storage::ReadContext& context);

  // Deletes the metadata that earlier deletes had to leave.
  absl::Status RunDueWork() { return family_deletes_.FinishIfDue(); }

 private:
  const DbEnvironment& environment_;
  const DbOptions& options_;
  Catalog& catalog_;
  Committer& committer_;
  Maintenance& maintenance_;
  Mutex mutex_;  // Comes before all other locks of the database.
  FamilyDeletes family_deletes_{environment_.clock, catalog_, committer_};
};

}  // namespace millrace::db
