#pragma once

// A store counts age from its newest sample, so it accepts history that the rest of the same import
// makes expire. These tell afterwards how much.

#include <cstdint>
#include <functional>
#include <map>
#include <optional>

#include "base/status.h"
#include "storage/write.h"

namespace millrace::storage {

struct ImportRetention {
  // How long a series is kept. 0 is forever. Empty if the store keeps everything.
  std::function<int64_t(LabelsView labels)> keep_ms;
  // Asked at the end: where the retention by size ends, and the time that age counts from.
  std::function<TimeRange()> held;
  // The clock, in a dry run: its rows count as the store's newest samples, up to this time.
  Timestamp dry_run_now = kMinTime;
};

// The oldest time that is kept of a series. The arguments are as in ImportRetention.
inline Timestamp OldestKept(TimeRange held, int64_t keep_ms) {
  return keep_ms == 0 ? held.min : std::max(held.min, SaturatingAdd(held.max, -keep_ms));
}

// The number and the time range of some samples, for each length of retention that applies to them.
class SampleAges {
 public:
  struct Group {
    uint64_t samples = 0;
    TimeRange times = TimeRange::Empty();
  };

  // `series` has the labels that `rows` refer to.
  absl::Status Add(const WriteBatch& series, const SampleRows& rows,
                   const ImportRetention& retention);
  void Add(int64_t keep_ms, const Group& more);
  void Add(const SampleAges& other);

  const std::map<int64_t, Group>& by_keep_ms() const { return groups_; }
  // Empty if a cutoff falls among the samples, which must then be looked at again.
  std::optional<uint64_t> CountExpired(TimeRange held) const;
  // Some sample has expired once either end of a store's `held` has passed that end of this.
  TimeRange FirstLoss() const;

 private:
  std::map<int64_t, Group> groups_;
};

}  // namespace millrace::storage
