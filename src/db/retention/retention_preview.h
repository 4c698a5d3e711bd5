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

}  // namespace millrace::db
