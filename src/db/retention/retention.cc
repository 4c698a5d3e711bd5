#include "db/retention/retention.h"

#include <algorithm>
#include <map>

#include "base/crc32c.h"
#include "db/retention/retention_grace.h"
#include "model/selector_text.h"

namespace millrace::db {
namespace {

uint32_t ChecksumOfSeriesIn(const DeletePredicates& deletions) {
  uint32_t checksum = 0;
  for (const auto& deletion : deletions) {
    for (const Selector& selector : deletion->any_of)
      checksum = Crc32c("+" + FormatSelector(selector), checksum);
    for (const Selector& selector : deletion->none_of)
      checksum = Crc32c("-" + FormatSelector(selector), checksum);
  }
  return checksum;
}

// The cutoff that makes the data fit into the size limit, if the blocks that end first are dropped
// first.
Timestamp SizeCutoff(const Manifest& manifest, const RetentionPolicy& policy, uint64_t wal_bytes,
                     Timestamp newest_allowed, const std::vector<BlockExpiry>& plan) {
  const uint64_t max_bytes = policy.max_bytes;
  const bool has_other_ages =
      !HasSameAges(policy, manifest.retention.policy) &&
      std::ranges::any_of(manifest.retention.previous,
                          [&](const auto& previous) { return &previous.policy == &policy; });
  uint64_t bytes = 0;
  std::vector<std::pair<Timestamp, uint64_t>> by_end;
  for (size_t i = 0; i < plan.size(); ++i) {
    if (plan[i].drop) continue;
    const block::BlockStats& block = manifest.blocks[i].stats;
    // What a replaced policy would have purged must not push out what it keeps.
    const bool is_unpurged =
        has_other_ages && !plan[i].purge.empty() &&
        ChecksumOfSeriesIn(plan[i].purge) != manifest.blocks[i].expiry_checksum;
    bytes += by_end.emplace_back(block.range.max, is_unpurged ? 0 : block.bytes).second;
  }
  std::ranges::sort(by_end);
  Timestamp cutoff = kMinTime;
  for (const auto& [end, block_bytes] : by_end) {
    const uint64_t beside = BytesBesideBlocks(manifest, max_bytes, wal_bytes, cutoff);
    if (bytes + beside <= max_bytes || end >= newest_allowed) break;
    bytes -= block_bytes;
    cutoff = end + 1;
  }
  return cutoff;
}

// The plan of one policy, which FinishPlan() completes.
RetentionPlan DraftPlan(const Manifest& manifest, const RetentionPolicy& policy,
                        const RetentionCutoffs& cutoffs, uint64_t wal_bytes) {
  RetentionPlan plan = {.blocks = std::vector<BlockExpiry>(manifest.blocks.size())};
  const DeletePredicates per_rule = cutoffs.PerRuleDeletions();
  const Timestamp shortest_cutoff = cutoffs.ShortestCutoff();
  // A block must not expire before the earlier blocks that it overlaps, so it counts as ending
  // where the last of those ends.
  std::vector<Timestamp> ends;
  for (size_t i = 0; i < manifest.blocks.size(); ++i) {
    const TimeRange range = manifest.blocks[i].stats.range;
    Timestamp& end = ends.emplace_back(range.max);
    for (size_t older = 0; older < i && end < shortest_cutoff; ++older) {
      if (manifest.blocks[older].stats.range.Overlaps(range)) end = std::max(end, ends[older]);
    }
    BlockExpiry& expiry = plan.blocks[i];
    expiry.drop = end < cutoffs.LongestCutoff();
    if (expiry.drop) continue;
    std::ranges::copy_if(per_rule, std::back_inserter(expiry.purge),
                         [end](const auto& deletion) { return end <= deletion->range.max; });
  }
  if (policy.max_bytes != 0)
    plan.size_cutoff = SizeCutoff(manifest, policy, wal_bytes, cutoffs.reference(), plan.blocks);
  return plan;
}

// Drops the blocks that end before `cutoff`, and leaves out the purges that were already done.
void FinishPlan(const Manifest& manifest, Timestamp cutoff, RetentionPlan& plan) {
  plan.size_cutoff = kMinTime;
  for (size_t i = 0; i < plan.blocks.size(); ++i) {
    BlockExpiry& expiry = plan.blocks[i];
    if (const Timestamp end = manifest.blocks[i].stats.range.max; end < cutoff && !expiry.drop) {
      expiry = {.drop = true};
      plan.size_cutoff = std::max(plan.size_cutoff, end + 1);
    }
    expiry.purge_checksum = ChecksumOfSeriesIn(expiry.purge);
    if (expiry.purge_checksum == manifest.blocks[i].expiry_checksum) expiry.purge.clear();
  }
}

// Narrows `expiry` to the series that `other`, another policy's plan for the same block, also
// removes. Where selectors cannot express that intersection simply, it removes less.
void KeepWhatEitherKeeps(const BlockExpiry& other, BlockExpiry& expiry) {
  if (other.drop) return;
  if (expiry.drop) {
    expiry = other;
    return;
  }
  DeletePredicates shared;
  for (const auto& ours : expiry.purge) {
    for (const auto& theirs : other.purge) {
      const Selector& our_series = ours->any_of.front();
      const Selector& their_series = theirs->any_of.front();
      if (!our_series.empty() && !their_series.empty() &&
          FormatSelector(our_series) != FormatSelector(their_series)) {
        continue;
      }
      storage::DeletePredicate both = {{our_series.empty() ? their_series : our_series},
                                       ours->none_of,
                                       ours->range.Intersect(theirs->range)};
      both.none_of.insert(both.none_of.end(), theirs->none_of.begin(), theirs->none_of.end());
      // Keep one predicate per selector, or their number would multiply with each policy.
      const bool is_known = std::ranges::any_of(shared, [&](const auto& known) {
        return FormatSelector(known->any_of.front()) == FormatSelector(both.any_of.front());
      });
      if (!is_known) shared.push_back(std::make_shared<storage::DeletePredicate>(std::move(both)));
    }
  }
  expiry.purge = std::move(shared);
}

}  // namespace

template <typename Cutoff>
Timestamp RetentionCutoffs::Earliest(Cutoff cutoff_of) const {
  Timestamp earliest = cutoff_of(policy_);
  for (const PreviousPolicy& previous : previous_)
    earliest = std::min(earliest, cutoff_of(previous.policy));
  return earliest;
}

Timestamp RetentionCutoffs::CutoffFor(LabelsView labels) const {
  return Earliest([&](const RetentionPolicy& policy) {
    const RetentionRule* decides = nullptr;
    for (const RetentionRule& rule : policy.rules) {
      if ((decides == nullptr || Overrides(rule, *decides)) && Matches(rule.selector, labels))
        decides = &rule;
    }
    return Oldest(decides != nullptr ? decides->keep_ms : policy.keep_ms);
  });
}

Timestamp RetentionCutoffs::LongestCutoff() const {
  return Earliest([this](const RetentionPolicy& policy) {
    Timestamp oldest = Oldest(policy.keep_ms);
    for (const RetentionRule& rule : policy.rules) oldest = std::min(oldest, Oldest(rule.keep_ms));
    return oldest;
  });
}

Timestamp RetentionCutoffs::ShortestCutoff() const {
  return Earliest([this](const RetentionPolicy& policy) {
    Timestamp oldest = Oldest(policy.keep_ms);
    for (const RetentionRule& rule : policy.rules) oldest = std::max(oldest, Oldest(rule.keep_ms));
    return oldest;
  });
}

std::shared_ptr<storage::DeletePredicate> RetentionCutoffs::DeletionOf(
    const RetentionRule* rule) const {
  auto deletion = std::make_shared<storage::DeletePredicate>();
  deletion->any_of.push_back(rule != nullptr ? rule->selector : Selector());
  deletion->range = {kMinTime, Oldest(rule != nullptr ? rule->keep_ms : policy_.keep_ms) - 1};
  for (const RetentionRule& other : policy_.rules) {
    if (rule == nullptr || Overrides(other, *rule)) deletion->none_of.push_back(other.selector);
  }
  return deletion;
}

DeletePredicates RetentionCutoffs::PerRuleDeletions() const {
  DeletePredicates deletions;
  const Timestamp longest = LongestCutoff();
  if (Oldest(policy_.keep_ms) != longest) deletions.push_back(DeletionOf(nullptr));
  for (const RetentionRule& rule : policy_.rules) {
    if (Oldest(rule.keep_ms) != longest) deletions.push_back(DeletionOf(&rule));
  }
  return deletions;
}

DeletePredicates RetentionCutoffs::DeletionsIn(TimeRange range) const {
  DeletePredicates deletions;
  const Timestamp first = std::max(LongestCutoff(), range.min);
  if (Oldest(policy_.keep_ms) > first) deletions.push_back(DeletionOf(nullptr));
  std::map<std::pair<uint32_t, int64_t>, std::shared_ptr<storage::DeletePredicate>> alike;
  for (const RetentionRule& rule : policy_.rules) {
    if (Oldest(rule.keep_ms) <= first) continue;
    auto& shared = alike[{rule.priority, rule.keep_ms}];
    if (shared == nullptr) {
      deletions.push_back(shared = DeletionOf(&rule));
    } else {
      shared->any_of.push_back(rule.selector);
    }
  }
  return deletions;
}

// What cannot be dropped counts as a quarter of the limit at most, so that failing flushes cannot
// push out all blocks.
uint64_t BytesBesideBlocks(const Manifest& manifest, uint64_t max_bytes, uint64_t wal_bytes,
                           Timestamp cutoff) {
  uint64_t lasting = wal_bytes;
  double shrinking = 0;
  for (const auto& [bytes, range] : manifest.side_files) {
    const TimeRange kept = range.Intersect({.min = std::max(cutoff, manifest.size_cutoff)});
    if (range.empty()) lasting += bytes;
    if (!kept.empty()) shrinking += static_cast<double>(bytes) * LengthMs(kept) / LengthMs(range);
  }
  return std::min(lasting, max_bytes / 4) + static_cast<uint64_t>(shrinking);
}

RetentionPlan PlanRetention(const Manifest& manifest, const RetentionPolicy& policy,
                            const RetentionCutoffs& cutoffs, uint64_t wal_bytes) {
  RetentionPlan plan = DraftPlan(manifest, policy, cutoffs, wal_bytes);
  FinishPlan(manifest, plan.size_cutoff, plan);
  return plan;
}

RetentionPlan PlanStoredRetention(const Manifest& manifest, Timestamp reference,
                                  uint64_t wal_bytes) {
  Timestamp cutoff = kMaxTime;  // No policy keeps what is older, for its size or its age.
  bool is_over_a_size_limit = false;
  const auto draft = [&](const RetentionPolicy& policy) {
    const RetentionCutoffs cutoffs(policy, reference, reference);
    RetentionPlan drafted = DraftPlan(manifest, policy, cutoffs, wal_bytes);
    cutoff = std::min(cutoff, std::max(drafted.size_cutoff, cutoffs.LongestCutoff()));
    is_over_a_size_limit |= drafted.size_cutoff != kMinTime;
    return drafted;
  };
  RetentionPlan plan = draft(manifest.retention.policy);
  for (const PreviousPolicy& previous : manifest.retention.previous) {
    const RetentionPlan other = draft(previous.policy);
    for (size_t i = 0; i < plan.blocks.size(); ++i)
      KeepWhatEitherKeeps(other.blocks[i], plan.blocks[i]);
  }
  FinishPlan(manifest, is_over_a_size_limit ? cutoff : kMinTime, plan);
  return plan;
}

int64_t PartitionWidth(const DbOptions& options, const RetentionState& retention) {
  if (options.partition_ms != 0) return options.partition_ms;
  const Timestamp oldest =
      RetentionCutoffs(retention.policy, 0, 0, retention.previous).LongestCutoff();
  // Halving keeps the partitions of different widths nested.
  int64_t width = options.default_partition_ms;
  while (width > 3 * kHourMs && -width < oldest / 10) width /= 2;
  return width;
}

}  // namespace millrace::db
