#pragma once

// How far a change to stored samples reaches. A query sees them joined with their replicas, and
// deltas as totals, so it may also see other samples at other times.

#include <cstdint>
#include <span>
#include <string>

#include "storage/read.h"

namespace millrace::rules {

// In the order of their reach: a counter's total starts again each day, and a gauge's never.
enum class Deltas : uint8_t { kNone, kOfCounters, kOfGauges };

// The farthest-reaching kind that `selector` may have in `range`. After an error, the farthest.
Deltas FindDeltas(const storage::Queryable& stored, std::span<const Matcher> selector,
                  TimeRange range, const storage::ReadContext& context);

// The times at which a query may see other samples, once those in `range` have changed.
TimeRange TimesChangedBy(TimeRange range, Deltas deltas, bool has_replicas);

// If gauges' totals show in `range`, the time of the oldest delta of such a series that `selector`
// matches. Otherwise kMaxTime.
absl::StatusOr<Timestamp> OldestSummedDelta(const storage::Queryable& stored,
                                            std::span<const Matcher> selector, TimeRange range,
                                            const storage::ReadContext& context);

// A query's matcher on a replica label also takes series with other stored values, and sees them
// joined. So it says nothing of which stored series bear on the answer.
Selector WithoutReplicaMatchers(std::span<const Matcher> selector,
                                std::span<const std::string> replica_labels);

}  // namespace millrace::rules
