#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "db/options.h"
#include "db/version.h"

namespace millrace {

// The policy in force, which may be replaced at any time. Thread-safe.
class CurrentPolicy {
 public:
  explicit CurrentPolicy(RetentionPolicy policy) { Set(std::move(policy)); }

  std::shared_ptr<const RetentionPolicy> Get() const {
    const std::lock_guard lock(mutex_);
    return policy_;
  }
  void Set(RetentionPolicy policy) {
    const std::lock_guard lock(mutex_);
    policy_ = std::make_shared<RetentionPolicy>(std::move(policy));
  }

 private:
  mutable std::mutex mutex_;
  std::shared_ptr<const RetentionPolicy> policy_;
};

// What a retention policy's ages mean at one moment.
class AgeLimits {
 public:
  // `policy` must outlive this.
  AgeLimits(const RetentionPolicy& policy, int64_t now_ms, Timestamp newest_sample)
      : policy_(policy), reference_(std::min(now_ms, newest_sample)) {}

  // Age counts from here.
  Timestamp reference() const { return reference_; }

  // The oldest time that is kept for one series, for at least some series, and for every series.
  Timestamp OldestFor(LabelsView labels) const;
  Timestamp OldestForSome() const;
  Timestamp OldestForAll() const;

  // Removes the expired samples of the series that are kept for less than the longest.
  Deletions ShorterLived() const;

 private:
  Timestamp Oldest(int64_t keep_ms) const {
    return keep_ms == 0 ? kMinTime : SaturatingAdd(reference_, -keep_ms);
  }

  const RetentionPolicy& policy_;
  const Timestamp reference_;
};

// What a policy asks for of one block.
struct BlockExpiry {
  bool drop = false;
  Deletions purge;  // Otherwise, whole series to take out of it.
  uint32_t purge_checksum = 0;
};

struct RetentionPlan {
  std::vector<BlockExpiry> blocks;  // One for each of the manifest's.
  Timestamp size_floor = kMinTime;  // If the size limit drops blocks: all that is older goes.
};

// Purges must be done in the order of the blocks. Then a sample never goes before an older write
// that it replaced, which would come back if the policy were relaxed.
RetentionPlan PlanRetention(const Manifest& manifest, const RetentionPolicy& policy,
                            const AgeLimits& ages, uint64_t log_bytes);

// The width of a partition: at most a tenth of the longest retention, which drops them whole.
int64_t PartitionWidth(const DbOptions& options, const RetentionPolicy& policy);

}  // namespace millrace
