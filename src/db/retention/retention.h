#pragma once

#include <cstdint>
#include <vector>

#include <absl/functional/function_ref.h>

#include "db/catalog/version.h"
#include "db/options.h"

namespace millrace::db {

// Turns the durations of a retention policy into cutoffs: the oldest timestamps that are kept.
//
// Age counts from the earlier of the clock and the newest sample. A series that matches rules is
// kept for the longest of those with the highest priority, and any other for the default. For
// example, on day 100, with a default of 30 days and a rule of 90 days for {team="billing"}:
//
//   LongestCutoff()      day 10    a block that ends before it is dropped
//   ShortestCutoff()     day 70    a block that ends before it is purged of the other series
//   PerRuleDeletions()   all before day 70, in series without team="billing"
//
// Reads apply the cutoffs at once. Maintenance frees the disk space later, block by block.
class RetentionCutoffs {
 public:
  // To get the cutoffs of what must stay on disk, pass the policies that are in a grace period as
  // `previous`. Each cutoff is then the earliest of all policies. The arguments must outlive this.
  RetentionCutoffs(const RetentionPolicy& policy, int64_t now_ms, Timestamp newest_sample,
                   std::span<const PreviousPolicy> previous = {})
      : policy_(policy), previous_(previous), reference_(std::min(now_ms, newest_sample)) {}

  // Age counts from here.
  Timestamp reference() const { return reference_; }

  // The cutoff for one series, for the series that are kept longest, and for those that are kept
  // shortest.
  Timestamp CutoffFor(LabelsView labels) const;
  Timestamp LongestCutoff() const;
  Timestamp ShortestCutoff() const;

  // Predicates for the expired samples of series whose retention is shorter than the longest. Use
  // it only without `previous`.
  DeletePredicates PerRuleDeletions() const;
  // The same samples inside `range`, for a read. Rules with one age and priority share a predicate,
  // so a rule for each of a thousand tenants costs little, and nothing in a recent range.
  DeletePredicates DeletionsIn(TimeRange range) const;

 private:
  Timestamp Oldest(int64_t keep_ms) const {
    return keep_ms == 0 ? kMinTime : SaturatingAdd(reference_, -keep_ms);
  }

  // Whether `rule` decides for a series that both match.
  bool Overrides(const RetentionRule& rule, const RetentionRule& other) const {
    if (rule.priority != other.priority) return rule.priority > other.priority;
    return Oldest(rule.keep_ms) < Oldest(other.keep_ms);
  }
  // What has expired by `rule`, or by the default if it is null.
  std::shared_ptr<storage::DeletePredicate> DeletionOf(const RetentionRule* rule) const;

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

// What retention does with one block.
struct BlockExpiry {
  bool drop = false;
  DeletePredicates purge;  // If it is not dropped: the series to remove from it.
  uint32_t purge_checksum = 0;
};

struct RetentionPlan {
  std::vector<BlockExpiry> blocks;   // One for each of the manifest's.
  Timestamp size_cutoff = kMinTime;  // If the size limit drops blocks: all that is older goes.
};

// What the WAL and the side files take of the size limit, once all before `cutoff` is dropped.
uint64_t BytesBesideBlocks(const Manifest& manifest, uint64_t max_bytes, uint64_t wal_bytes,
                           Timestamp cutoff);

// Plans what `policy` removes. Purges must run in the order of the blocks. A sample is then never
// removed before an older value that it overwrote, which would reappear if the policy were relaxed.
RetentionPlan PlanRetention(const Manifest& manifest, const RetentionPolicy& policy,
                            const RetentionCutoffs& cutoffs, uint64_t wal_bytes);

// Plans what may be removed from disk: only what the policy in force and every policy in a grace
// period would all remove.
RetentionPlan PlanStoredRetention(const Manifest& manifest, Timestamp reference,
                                  uint64_t wal_bytes);

// The width of a partition. Retention drops whole partitions, so the default is about a tenth of
// the longest retention or less, between 3 hours and 4 days.
int64_t PartitionWidth(const DbOptions& options, const RetentionState& retention);

}  // namespace millrace::db
