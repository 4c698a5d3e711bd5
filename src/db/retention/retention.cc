#include "db/retention/retention.h"

#include <algorithm>
#include <optional>

#include "base/crc32c.h"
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

// The time just past the blocks that must go, those that end first, for the rest to fit.
Timestamp SizeCutoff(const Manifest& manifest, uint64_t max_bytes, uint64_t wal_bytes,
                     Timestamp newest_allowed, const std::vector<BlockExpiry>& plan) {
  // A log that cannot be flushed must not cost the whole history.
  uint64_t bytes = std::min(wal_bytes, max_bytes / 4);
  std::vector<std::pair<Timestamp, uint64_t>> by_end;
  for (size_t i = 0; i < plan.size(); ++i) {
    if (plan[i].drop) continue;
    const block::BlockSummary& block = manifest.blocks[i].summary;
    bytes += block.bytes;
    by_end.emplace_back(block.range.max, block.bytes);
  }
  std::ranges::sort(by_end);
  Timestamp floor = kMinTime;
  for (const auto& [end, block_bytes] : by_end) {
    if (bytes <= max_bytes || end >= newest_allowed) break;
    bytes -= block_bytes;
    floor = end + 1;
  }
  return floor;
}

// Before FinishPlan().
RetentionPlan DraftPlan(const Manifest& manifest, const RetentionPolicy& policy,
                        const AgeLimits& ages, uint64_t wal_bytes) {
  RetentionPlan plan = {.blocks = std::vector<BlockExpiry>(manifest.blocks.size())};
  const DeletePredicates per_rule = ages.PerRuleDeletions();
  const Timestamp shortest_cutoff = ages.ShortestCutoff();
  // A block counts as ending where the last of the older blocks beneath it ends.
  std::vector<Timestamp> ends;
  for (size_t i = 0; i < manifest.blocks.size(); ++i) {
    const TimeRange range = manifest.blocks[i].summary.range;
    Timestamp& end = ends.emplace_back(range.max);
    for (size_t older = 0; older < i && end < shortest_cutoff; ++older) {
      if (manifest.blocks[older].summary.range.Overlaps(range)) end = std::max(end, ends[older]);
    }
    BlockExpiry& expiry = plan.blocks[i];
    expiry.drop = end < ages.LongestCutoff();
    if (expiry.drop) continue;
    std::ranges::copy_if(per_rule, std::back_inserter(expiry.purge),
                         [end](const auto& deletion) { return end <= deletion->range.max; });
  }
  if (policy.max_bytes != 0)
    plan.size_cutoff =
        SizeCutoff(manifest, policy.max_bytes, wal_bytes, ages.reference(), plan.blocks);
  return plan;
}

// Drops the blocks that end before `floor`, and leaves out the purges that have been done.
void FinishPlan(const Manifest& manifest, Timestamp floor, RetentionPlan& plan) {
  plan.size_cutoff = kMinTime;
  for (size_t i = 0; i < plan.blocks.size(); ++i) {
    BlockExpiry& expiry = plan.blocks[i];
    if (const Timestamp end = manifest.blocks[i].summary.range.max; end < floor && !expiry.drop) {
      expiry = {.drop = true};
      plan.size_cutoff = std::max(plan.size_cutoff, end + 1);
    }
    expiry.purge_checksum = ChecksumOfSeriesIn(expiry.purge);
    if (expiry.purge_checksum == manifest.blocks[i].expiry_checksum) expiry.purge.clear();
  }
}

// Narrows `expiry` to the series that `other`, another policy's plan for the block, removes too.
// Where selectors cannot say that simply, it removes less.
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
      // One for each selector, or many policies would multiply them.
      const bool is_known = std::ranges::any_of(shared, [&](const auto& known) {
        return FormatSelector(known->any_of.front()) == FormatSelector(both.any_of.front());
      });
      if (!is_known) shared.push_back(std::make_shared<storage::DeletePredicate>(std::move(both)));
    }
  }
  expiry.purge = std::move(shared);
}

}  // namespace

Timestamp StoredAges::Earliest(absl::FunctionRef<Timestamp(const AgeLimits&)> oldest) const {
  Timestamp earliest = oldest({state_.policy, reference_, reference_});
  for (const PreviousPolicy& previous : state_.previous)
    earliest = std::min(earliest, oldest({previous.policy, reference_, reference_}));
  return earliest;
}

Timestamp StoredAges::CutoffFor(LabelsView labels) const {
  return Earliest([labels](const AgeLimits& ages) { return ages.CutoffFor(labels); });
}

Timestamp StoredAges::LongestCutoff() const {
  return Earliest([](const AgeLimits& ages) { return ages.LongestCutoff(); });
}

Timestamp StoredAges::ShortestCutoff() const {
  return Earliest([](const AgeLimits& ages) { return ages.ShortestCutoff(); });
}

Timestamp AgeLimits::CutoffFor(LabelsView labels) const {
  std::optional<Timestamp> oldest;
  for (const RetentionRule& rule : policy_.rules) {
    if (Matches(rule.selector, labels))
      oldest = std::min(oldest.value_or(kMaxTime), Oldest(rule.keep_ms));
  }
  return oldest.value_or(Oldest(policy_.keep_ms));
}

Timestamp AgeLimits::LongestCutoff() const {
  Timestamp oldest = Oldest(policy_.keep_ms);
  for (const RetentionRule& rule : policy_.rules) oldest = std::min(oldest, Oldest(rule.keep_ms));
  return oldest;
}

Timestamp AgeLimits::ShortestCutoff() const {
  Timestamp oldest = Oldest(policy_.keep_ms);
  for (const RetentionRule& rule : policy_.rules) oldest = std::max(oldest, Oldest(rule.keep_ms));
  return oldest;
}

DeletePredicates AgeLimits::PerRuleDeletions() const {
  DeletePredicates deletions;
  // Every rule overrides the default, and a longer rule a shorter one.
  const auto add = [&](const Selector& selector, int64_t keep_ms, bool is_default) {
    if (Oldest(keep_ms) == LongestCutoff()) return;
    storage::DeletePredicate deletion = {.any_of = {selector},
                                         .range = {kMinTime, Oldest(keep_ms) - 1}};
    for (const RetentionRule& other : policy_.rules) {
      if (is_default || Oldest(other.keep_ms) < Oldest(keep_ms))
        deletion.none_of.push_back(other.selector);
    }
    deletions.push_back(std::make_shared<storage::DeletePredicate>(std::move(deletion)));
  };
  add({}, policy_.keep_ms, /*is_default=*/true);
  for (const RetentionRule& rule : policy_.rules)
    add(rule.selector, rule.keep_ms, /*is_default=*/false);
  return deletions;
}

RetentionPlan PlanRetention(const Manifest& manifest, const RetentionPolicy& policy,
                            const AgeLimits& ages, uint64_t wal_bytes) {
  RetentionPlan plan = DraftPlan(manifest, policy, ages, wal_bytes);
  FinishPlan(manifest, plan.size_cutoff, plan);
  return plan;
}

RetentionPlan PlanStoredRetention(const Manifest& manifest, Timestamp reference,
                                  uint64_t wal_bytes) {
  Timestamp floor = kMaxTime;  // No policy keeps what is older, for its size or its age.
  bool is_over_a_size_limit = false;
  const auto draft = [&](const RetentionPolicy& policy) {
    const AgeLimits ages(policy, reference, reference);
    RetentionPlan drafted = DraftPlan(manifest, policy, ages, wal_bytes);
    floor = std::min(floor, std::max(drafted.size_cutoff, ages.LongestCutoff()));
    is_over_a_size_limit |= drafted.size_cutoff != kMinTime;
    return drafted;
  };
  RetentionPlan plan = draft(manifest.retention.policy);
  for (const PreviousPolicy& previous : manifest.retention.previous) {
    const RetentionPlan other = draft(previous.policy);
    for (size_t i = 0; i < plan.blocks.size(); ++i)
      KeepWhatEitherKeeps(other.blocks[i], plan.blocks[i]);
  }
  FinishPlan(manifest, is_over_a_size_limit ? floor : kMinTime, plan);
  return plan;
}

int64_t PartitionWidth(const DbOptions& options, const RetentionState& retention) {
  if (options.partition_ms != 0) return options.partition_ms;
  const Timestamp oldest = StoredAges(retention, 0, 0).LongestCutoff();
  // Halving keeps the partitions of different widths nested.
  int64_t width = 4 * kDayMs;
  while (width > 3 * kHourMs && -width < oldest / 10) width /= 2;
  return width;
}

}  // namespace millrace::db
