#pragma once

#include <cstdint>
#include <vector>

#include <absl/functional/function_ref.h>

#include "db/catalog/version.h"
#include "db/options.h"

namespace millrace::db {

// What a retention policy's ages mean at one moment.
class AgeLimits {
 public:
  // `policy` must outlive this.
  AgeLimits(const RetentionPolicy& policy, int64_t now_ms, Timestamp newest_sample)
      : policy_(policy), reference_(std::min(now_ms, newest_sample)) {}

  // Age counts from here.
  Timestamp reference() const { return reference_; }

  // The oldest time that is kept for one series, for at least some series, and for every series.
  Timestamp CutoffFor(LabelsView labels) const;
  Timestamp LongestCutoff() const;
  Timestamp ShortestCutoff() const;

  // Removes the expired samples of the series that are kept for less than the longest.
  DeletePredicates PerRuleDeletions() const;

 private:
  Timestamp Oldest(int64_t keep_ms) const {
    return keep_ms == 0 ? kMinTime : SaturatingAdd(reference_, -keep_ms);
  }

  const RetentionPolicy& policy_;
  const Timestamp reference_;
};

// The same for what stays on disk: all that the policy in force keeps, or one in its grace period.
class StoredAges {
 public:
  // `state` must outlive this.
  StoredAges(const RetentionState& state, int64_t now_ms, Timestamp newest_sample)
      : state_(state), reference_(std::min(now_ms, newest_sample)) {}

  Timestamp reference() const { return reference_; }
  Timestamp CutoffFor(LabelsView labels) const;
  Timestamp LongestCutoff() const;
  // Some series may be kept from earlier on than this, and none from later on.
  Timestamp ShortestCutoff() const;

 private:
  Timestamp Earliest(absl::FunctionRef<Timestamp(const AgeLimits&)> oldest) const;

  const RetentionState& state_;
  const Timestamp reference_;
};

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
                            const AgeLimits& ages, uint64_t wal_bytes);

// What may really be removed: only what the manifest's policy and all in a grace period agree on.
RetentionPlan PlanStoredRetention(const Manifest& manifest, Timestamp reference,
                                  uint64_t wal_bytes);

// The width of a partition: at most a tenth of the longest retention, which drops them whole.
int64_t PartitionWidth(const DbOptions& options, const RetentionState& retention);

}  // namespace millrace::db
