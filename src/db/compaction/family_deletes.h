#pragma once

#include "db/compaction/maintenance.h"
#include "db/read/read_view.h"

namespace millrace::db {

// Finishes the deletes that could not tell which metrics lost their last series, because a block
// was damaged or its bucket away. See Tombstone::has_unknown_families. Thread-safe.
class FamilyDeletes {
 public:
  // All must outlive it.
  FamilyDeletes(const Clock& clock, Catalog& catalog, Committer& committer)
      : clock_(clock), catalog_(catalog), committer_(committer) {}

  // Deletes the metadata that they left. Fails while a block still cannot be read.
  absl::Status Finish(const storage::ReadContext& context);
  // The same, unless it is unlikely to succeed now.
  absl::Status FinishIfDue();

 private:
  const Clock& clock_;
  Catalog& catalog_;
  Committer& committer_;
  Backoff backoff_{clock_, 5 * kMinuteMs};
};

}  // namespace millrace::db
