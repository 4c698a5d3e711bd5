#pragma once

#include <vector>

#include "db/db.h"
#include "db/retention.h"

namespace millrace {

// Counts, block by block and head by head, the samples that `policy` does not keep.
absl::StatusOr<std::vector<RetentionEffect>> CountExpired(const Version& version,
                                                          const RetentionPolicy& policy,
                                                          int64_t now_ms, uint64_t log_bytes,
                                                          const ReadContext& context);

}  // namespace millrace
