#pragma once

#include <memory>
#include <span>
#include <string>

#include "storage/dedup/replica_join.h"
#include "storage/read.h"

namespace millrace::storage {

// Shows the series of `raw` in `range` without `replica_labels`, but for ShardOfReplica(), and
// those that are then equal as one. `raw` was selected for RangeForChoice(range), with derived
// reset hints. `replica_labels` must outlive the result.
absl::StatusOr<std::unique_ptr<SeriesSet>> JoinReplicas(std::unique_ptr<SeriesSet> raw,
                                                        std::span<const std::string> replica_labels,
                                                        TimeRange range, ReplicaValues values,
                                                        const ReadContext& context);

}  // namespace millrace::storage
