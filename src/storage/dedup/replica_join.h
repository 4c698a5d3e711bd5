#pragma once

// Makes one series of the samples that were chosen from several replicas.

#include <memory>
#include <span>
#include <string>

#include "storage/dedup/replica_choice.h"
#include "storage/read.h"

namespace millrace::storage {

enum class ReplicaValues {
  kAsStored,
  // A value falls only where the replica that it comes from saw a reset. Floats are shifted to that
  // end; a histogram that lags behind the one before it is left out.
  kCounters,
};

// Shows the series of `raw` in `range` without `replica_labels`, but for ShardOfReplica(), and
// those that are then equal as one. `raw` was selected for RangeForChoice(range), with derived
// reset hints. `replica_labels` must outlive the result.
absl::StatusOr<std::unique_ptr<SeriesSet>> JoinReplicas(std::unique_ptr<SeriesSet> raw,
                                                        std::span<const std::string> replica_labels,
                                                        TimeRange range, ReplicaValues values,
                                                        const ReadContext& context);

}  // namespace millrace::storage
