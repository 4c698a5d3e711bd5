#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "storage/read.h"

namespace millrace::storage {

// What the reads of a joined source have met. It tells the result cache whether a read of another
// range would show the same samples.
struct JoinReport {
  // Some selection had replicas; had them and was read as counters; had series but no replica.
  std::atomic<bool> has_joined = false;
  std::atomic<bool> has_joined_counters = false;
  std::atomic<bool> has_unjoined = false;
  // A counter was adjusted at a switch, or might be by a read that starts earlier.
  std::atomic<bool> depends_on_range = false;
  // A joined counter has no sample in the first kLongestScrapeIntervalMs of its range. A read that
  // starts earlier may find a switch before its first sample.
  std::atomic<bool> has_late_counter = false;
};

// Shows the replicas of a Prometheus pair as one. One serves all queries. Thread-safe.
class ReplicaJoiner {
 public:
  explicit ReplicaJoiner(std::vector<std::string> labels) : labels_(std::move(labels)) {}

  std::span<const std::string> labels() const { return labels_; }
  bool JoinsOn(std::string_view name) const;

  // `source` with JoinReplicas() applied. A selection in which no series has a replica label is the
  // source's own set. A matcher sees a replica label's stored value, and also the shard's value
  // that a joined series shows. The source's reset hints must be derived ones. Costs next to
  // nothing to make. This object, `source` and any `report` must outlive the result and its sets.
  std::unique_ptr<Queryable> Join(const Queryable& source, JoinReport* report = nullptr) const;

  // Changes `selector` so that, in `source`, it finds the stored series behind what it finds after
  // Join(). A delete then takes what a query with its selector has shown.
  absl::Status MatchStoredValues(const Queryable& source, TimeRange range,
                                 const ReadContext& context, Selector& selector) const;

 private:
  class JoinedQueryable;

  const std::vector<std::string> labels_;
  // Indexed by a selector's hash: whether it found replicas last time. A join needs a wider time
  // range, so a right guess avoids a second selection.
  mutable std::array<std::atomic<bool>, 4096> found_replicas_ = {};
};

}  // namespace millrace::storage
