#pragma once

#include <cstdint>
#include <vector>

#include <absl/functional/function_ref.h>

#include "db/catalog/version.h"
#include "db/options.h"

namespace millrace::db {

// What a retention policy's ages mean at one moment.
class RetentionCutoffs {
 public:
  // The cutoffs of what stays on disk also take the policies in a grace period, as `previous`: each
  // cutoff is then the earliest of all policies. The arguments must outlive this.
  RetentionCutoffs(const RetentionPolicy& policy, int64_t now_ms, Timestamp newest_sample,
                   std::span<const PreviousPolicy> previous = {})
      : policy_(policy), previous_(previous), reference_(std::min(now_ms, newest_sample)) {}

  // Age counts from here.
  Timestamp reference() const { return reference_; }

  // The oldest time that is kept for one series, for at least some series, and for every series.
  Timestamp CutoffFor(LabelsView labels) const;
  Timestamp LongestCutoff() const;
  Timestamp ShortestCutoff() const;

  // Removes the expired samples of the series that are kept for less than the longest. Only
  // for a single policy.
  DeletePredicates PerRuleDeletions() const;

 private:
  Timestamp Oldest(int64_t keep_ms) const {
    return keep_ms == 0 ? kMinTime : SaturatingAdd(reference_, -keep_ms);
  }

  template <typename Cutoff>
  Timestamp Earliest(Cutoff cutoff_of) const;

  const RetentionPolicy& policy_;
  const std::span<const PreviousPolicy> previous_;
  const Timestamp reference_;
};

// For estimates, which spread an amount evenly over a range.
inline double LengthMs(TimeRange range) {
  return static_cast<double>(range.max) - static_cast<double>(range.min) + 1;
}

// What a policy asks for of one block.
struct BlockExpiry {
  bool drop = false;
  DeletePredicates purge;  // Otherwise, whole series to take out of it.
  uint32_t purge_checksum = 0;
};

struct RetentionPlan {
  std::vector<BlockExpiry> blocks;   // One for each of the manifest's.
  Timestamp size_cutoff = kMinTime;  // If the size limit drops blocks: all that is older goes.
};

// Purges must be done in the order of the blocks. Then a sample never goes before an older write
// that it replaced, which would come back if the policy were relaxed.
RetentionPlan PlanRetention(const Manifest& manifest, const RetentionPolicy& policy,
                            const RetentionCutoffs& cutoffs, uint64_t wal_bytes);

// What may really be removed: only what the manifest's policy and all in a grace period agree on.
RetentionPlan PlanStoredRetention(const Manifest& manifest, Timestamp reference,
                                  uint64_t wal_bytes);

// The width of a partition: at most a tenth of the longest retention, which drops them whole.
int64_t PartitionWidth(const DbOptions& options, const RetentionState& retention);

}  // namespace millrace::db
