#pragma once

#include <vector>

#include "db/db.h"
#include "db/retention/retention.h"

namespace millrace::db {

// Counts, block by block and head by head, the samples that `policy` does not keep.
absl::StatusOr<std::vector<RetentionEffect>> CountExpired(const Version& version,
                                                          const RetentionPolicy& policy,
                                                          int64_t now_ms, uint64_t wal_bytes,
                                                          const storage::ReadContext& context);

// What the manifest's policy would remove now but for the grace periods. Reads no sample. `pause`
// is called between blocks, and its error ends the work. An unreadable block counts in full.
absl::StatusOr<PendingExpiry> EstimatePendingExpiry(const Version& version, int64_t now_ms,
                                                    uint64_t wal_bytes,
                                                    absl::FunctionRef<absl::Status()> pause);

}  // namespace millrace::db
