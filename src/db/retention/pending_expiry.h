#pragma once

#include <absl/functional/function_ref.h>

#include "db/catalog/version.h"
#include "db/db.h"

namespace millrace::db {

struct StoreRoom {
  uint64_t wal_bytes = 0;
  uint64_t spare_bytes = 0;  // Of the disk.
};

// What the manifest's policy would remove now but for the grace periods. Of a block that goes only
// in part, it reads the index and some of the series. `pause` is called between blocks, and its
// error ends the work. An unreadable block counts in full.
absl::StatusOr<PendingExpiry> EstimatePendingExpiry(const DbOptions& options,
                                                    const Version& version, int64_t now_ms,
                                                    StoreRoom room,
                                                    absl::FunctionRef<absl::Status()> pause);

}  // namespace millrace::db
