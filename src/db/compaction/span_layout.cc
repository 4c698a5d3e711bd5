#include "db/compaction/span_layout.h"

#include <algorithm>
#include <array>

#include "db/limits/memory_guard.h"
#include "db/retention/retention.h"

namespace millrace::db {
namespace {

struct SpanTier {
  int64_t fewest_partitions;
  int64_t most_partitions;
  uint64_t max_bytes;
};

constexpr std::array<SpanTier, 2> kSpanTiers = {
    {{16, 64, uint64_t{256} << 20}, {2, 8, uint64_t{8} << 30}}};
constexpr int64_t kSpansInRetention = 10;
// What a merge holds in memory for one series of one input, roughly.
constexpr uint64_t kMergeBytesPerSeries = 128;

}  // namespace

TimeRange SpanLayout::SpanOf(Timestamp time) const {
  const auto known = chosen_.lower_bound(time);
  if (known != chosen_.end() && known->second.Contains(time)) return known->second;
  const TimeRange span = ChooseSpan(time);
  return chosen_[span.max] = span;
}

TimeRange SpanLayout::ChooseSpan(Timestamp time) const {
  const int64_t width_ms = rules_.partition_ms;
  if (time < 0 || time >= rules_.cold_before) return PartitionOf(time, width_ms);
  for (const SpanTier& tier : kSpanTiers) {
    if (PartitionOf(time, tier.most_partitions * width_ms).max >= rules_.cold_before) continue;
    for (int64_t count = tier.most_partitions; count >= tier.fewest_partitions; count /= 2) {
      const TimeRange span = PartitionOf(time, count * width_ms);
      if (SuitsRetention(span) && Fits(span, std::min(tier.max_bytes, rules_.max_bytes)))
        return span;
    }
  }
  return PartitionOf(time, width_ms);
}

bool SpanLayout::SuitsRetention(TimeRange span) const {
  return std::ranges::all_of(rules_.ages_ms, [&](int64_t age_ms) {
    return span.max - span.min < age_ms / kSpansInRetention ||
           span.max < SaturatingAdd(rules_.reference, -age_ms);
  });
}

bool SpanLayout::Fits(TimeRange span, uint64_t max_bytes) const {
  double bytes = 0;
  uint64_t series = 0;
  for (const block::BlockStats& block : stored_) {
    if (!block.range.Overlaps(span)) continue;
    const double share = LengthMs(block.range.Intersect(span)) / LengthMs(block.range);
    bytes += share * static_cast<double>(block.bytes);
    series += block.series;
  }
  return bytes <= static_cast<double>(max_bytes) && series <= rules_.max_series;
}

size_t SpanLayout::CountSpans(TimeRange range, size_t limit) const {
  size_t count = 0;
  while (!range.empty() && count < limit) {
    ++count;
    const Timestamp end = SpanOf(range.min).max;
    if (end >= range.max) break;
    range.min = end + 1;
  }
  return count;
}

bool SpanLayout::IsPartlyExpired(TimeRange range) const {
  return std::ranges::any_of(rules_.ages_ms, [&](int64_t age_ms) {
    const Timestamp cutoff = SaturatingAdd(rules_.reference, -age_ms);
    return range.min < cutoff && cutoff <= range.max;
  });
}

SpanLayout LayOutSpans(const DbOptions& options, const Manifest& manifest, int64_t now_ms,
                       const block::BlockStats& more) {
  const RetentionPolicy& policy = manifest.retention.policy;
  SpanRules rules = {
      .partition_ms = PartitionWidth(options, manifest.retention),
      .reference = std::min(now_ms, std::max(manifest.newest_sample, more.range.max)),
      .max_bytes = MaxBlockBytes(policy)};
  // Most late samples have come within a partition's width.
  if (options.partition_ms == 0) rules.cold_before = SaturatingAdd(now_ms, -rules.partition_ms);
  rules.ages_ms.push_back(policy.keep_ms);
  for (const RetentionRule& rule : policy.rules) rules.ages_ms.push_back(rule.keep_ms);
  std::erase(rules.ages_ms, 0);
  if (options.memory != nullptr)
    rules.max_series = options.memory->shares().compaction() / kMergeBytesPerSeries;

  std::vector<block::BlockStats> stored;
  for (const BlockEntry& block : manifest.blocks) stored.push_back(block.stats);
  if (!more.range.empty()) stored.push_back(more);
  return SpanLayout(std::move(rules), std::move(stored));
}

int64_t WidestSpanMs(const DbOptions& options, const RetentionState& retention) {
  const int64_t partition_ms = PartitionWidth(options, retention);
  if (options.partition_ms != 0) return partition_ms;
  const Timestamp oldest = RetentionCutoffs(retention.policy, 0, 0).LongestCutoff();
  int64_t width_ms = kSpanTiers.front().most_partitions * partition_ms;
  while (width_ms > partition_ms && -width_ms < oldest / kSpansInRetention) width_ms /= 2;
  return width_ms;
}

uint64_t MaxBlockBytes(const RetentionPolicy& policy) {
  return policy.max_bytes == 0 ? UINT64_MAX : policy.max_bytes / kSpansInRetention;
}

}  // namespace millrace::db
