#include "db/retention.h"

#include <algorithm>
#include <optional>

#include "base/crc32c.h"
#include "model/selector_text.h"

namespace millrace {
namespace {

uint32_t ChecksumOfSeriesIn(const Deletions& deletions) {
  uint32_t checksum = 0;
  for (const auto& deletion : deletions) {
    for (const Selector& selector : deletion->any_of)
      checksum = Crc32c("+" + FormatSelector(selector), checksum);
    for (const Selector& selector : deletion->none_of)
      checksum = Crc32c("-" + FormatSelector(selector), checksum);
  }
  return checksum;
}

// Drops the blocks that end first until the rest fit. Returns the time just past them.
Timestamp PlanSizeLimit(const Manifest& manifest, uint64_t max_bytes, uint64_t log_bytes,
                        Timestamp newest_allowed, std::vector<BlockExpiry>& plan) {
  // A log that cannot be flushed must not cost the whole history.
  uint64_t bytes = std::min(log_bytes, max_bytes / 4);
  std::vector<std::pair<Timestamp, size_t>> by_end;
  for (size_t i = 0; i < plan.size(); ++i) {
    if (plan[i].drop) continue;
    bytes += manifest.blocks[i].summary.bytes;
    by_end.emplace_back(manifest.blocks[i].summary.range.max, i);
  }
  std::ranges::sort(by_end);
  Timestamp floor = kMinTime;
  for (const auto& [end, block] : by_end) {
    if ((bytes <= max_bytes && end >= floor) || end >= newest_allowed) break;
    plan[block] = {.drop = true};
    bytes -= manifest.blocks[block].summary.bytes;
    floor = end + 1;
  }
  return floor;
}

}  // namespace

Timestamp AgeLimits::OldestFor(LabelsView labels) const {
  std::optional<Timestamp> oldest;
  for (const RetentionRule& rule : policy_.rules) {
    if (Matches(rule.selector, labels))
      oldest = std::min(oldest.value_or(kMaxTime), Oldest(rule.keep_ms));
  }
  return oldest.value_or(Oldest(policy_.keep_ms));
}

Timestamp AgeLimits::OldestForSome() const {
  Timestamp oldest = Oldest(policy_.keep_ms);
  for (const RetentionRule& rule : policy_.rules) oldest = std::min(oldest, Oldest(rule.keep_ms));
  return oldest;
}

Timestamp AgeLimits::OldestForAll() const {
  Timestamp oldest = Oldest(policy_.keep_ms);
  for (const RetentionRule& rule : policy_.rules) oldest = std::max(oldest, Oldest(rule.keep_ms));
  return oldest;
}

Deletions AgeLimits::ShorterLived() const {
  Deletions deletions;
  // Every rule overrides the default, and a longer rule a shorter one.
  const auto add = [&](const Selector& selector, int64_t keep_ms, bool is_default) {
    if (Oldest(keep_ms) == OldestForSome()) return;
    Deletion deletion = {.any_of = {selector}, .range = {kMinTime, Oldest(keep_ms) - 1}};
    for (const RetentionRule& other : policy_.rules) {
      if (is_default || Oldest(other.keep_ms) < Oldest(keep_ms))
        deletion.none_of.push_back(other.selector);
    }
    deletions.push_back(std::make_shared<Deletion>(std::move(deletion)));
  };
  add({}, policy_.keep_ms, /*is_default=*/true);
  for (const RetentionRule& rule : policy_.rules)
    add(rule.selector, rule.keep_ms, /*is_default=*/false);
  return deletions;
}

RetentionPlan PlanRetention(const Manifest& manifest, const RetentionPolicy& policy,
                            const AgeLimits& ages, uint64_t log_bytes) {
  RetentionPlan plan = {.blocks = std::vector<BlockExpiry>(manifest.blocks.size())};
  const Deletions shorter_lived = ages.ShorterLived();
  const Timestamp oldest_for_all = ages.OldestForAll();
  // A block counts as ending where the last of the older blocks beneath it ends.
  std::vector<Timestamp> ends;
  for (size_t i = 0; i < manifest.blocks.size(); ++i) {
    const TimeRange range = manifest.blocks[i].summary.range;
    Timestamp& end = ends.emplace_back(range.max);
    for (size_t older = 0; older < i && end < oldest_for_all; ++older) {
      if (manifest.blocks[older].summary.range.Overlaps(range)) end = std::max(end, ends[older]);
    }
    BlockExpiry& expiry = plan.blocks[i];
    expiry.drop = end < ages.OldestForSome();
    if (expiry.drop) continue;
    std::ranges::copy_if(shorter_lived, std::back_inserter(expiry.purge),
                         [end](const auto& deletion) { return end <= deletion->range.max; });
    expiry.purge_checksum = ChecksumOfSeriesIn(expiry.purge);
    if (expiry.purge_checksum == manifest.blocks[i].expiry_checksum) expiry.purge.clear();
  }
  if (policy.max_bytes != 0) {
    plan.size_floor =
        PlanSizeLimit(manifest, policy.max_bytes, log_bytes, ages.reference(), plan.blocks);
  }
  return plan;
}

int64_t PartitionWidth(const DbOptions& options, const RetentionPolicy& policy) {
  if (options.partition_ms != 0) return options.partition_ms;
  const Timestamp oldest = AgeLimits(policy, 0, 0).OldestForSome();
  // Halving keeps the partitions of different widths nested.
  int64_t width = 4 * kDayMs;
  while (width > 3 * kHourMs && -width < oldest / 10) width /= 2;
  return width;
}

}  // namespace millrace
