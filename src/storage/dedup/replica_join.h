#pragma once

// Joins the replicas of a Prometheus pair: series that differ only in a replica label are shown as
// one.
//
// ChooseSamples() decides which replica supplies each stretch of time, JoinedReader puts the
// stretches together, and CounterSplicer keeps a switch from looking like a counter reset.

#include <memory>
#include <span>
#include <string>

#include "storage/dedup/replica_choice.h"
#include "storage/dedup/series_groups.h"
#include "storage/read.h"

namespace millrace::storage {

struct JoinReport;

enum class ReplicaValues {
  kAsStored,
  // A value decreases only where its own replica saw a counter reset. Floats are shifted to achieve
  // that, and a histogram that lags behind the previous one is left out.
  kCounters,
};

// Gives the labels of a joined series. `replica_labels` must outlive the result.
LabelRewrite ReplicaRewrite(std::span<const std::string> replica_labels);

// Returns the series of `raw` in `range` with `replica_labels` removed, except for the part that
// ShardOfReplica() keeps. Series that then have equal labels become one. `raw` must have been
// selected for RangeForChoice(range), with derived reset hints. `replica_labels` and any `report`
// must outlive the result.
absl::StatusOr<std::unique_ptr<SeriesSet>> JoinReplicas(std::unique_ptr<SeriesSet> raw,
                                                        std::span<const std::string> replica_labels,
                                                        TimeRange range, ReplicaValues values,
                                                        const ReadContext& context,
                                                        JoinReport* report = nullptr);

}  // namespace millrace::storage
