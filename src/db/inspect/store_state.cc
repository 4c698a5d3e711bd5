#include "db/inspect/store_state.h"

#include <algorithm>

#include "db/compaction/span_layout.h"
#include "db/db.h"
#include "db/retention/retention.h"

namespace millrace::db {
namespace {

// Over a shorter span, the size of the index would dominate the estimate.
constexpr int64_t kMinSpanForGrowthMs = kHourMs;

std::vector<PartitionState> PartitionsOf(const Manifest& manifest, int64_t width_ms) {
  std::vector<const block::BlockStats*> blocks;
  blocks.reserve(manifest.blocks.size());
  for (const BlockEntry& block : manifest.blocks) blocks.push_back(&block.stats);
  std::ranges::sort(blocks, {}, [](const block::BlockStats* block) { return block->range.min; });

  std::vector<PartitionState> partitions;
  for (const block::BlockStats* block : blocks) {
    if (partitions.empty() || block->range.min > partitions.back().bounds.max)
      partitions.push_back({PartitionOf(block->range.min, width_ms)});
    PartitionState& partition = partitions.back();
    // A block from the time of a longer retention spans several.
    partition.bounds.Extend(PartitionOf(block->range.max, width_ms));
    partition.range.Extend(block->range);
    partition.bytes += block->bytes;
    partition.series = std::max(partition.series, block->series);
    partition.samples += block->samples;
    ++partition.runs;
  }
  return partitions;
}

std::optional<double> GrowthPerDay(const Manifest& manifest, TimeRange head_range, int64_t now_ms) {
  const TimeRange day = {now_ms - kDayMs, now_ms};
  TimeRange covered = TimeRange::Empty();
  double bytes = 0;
  for (const BlockEntry& block : manifest.blocks) {
    const TimeRange part = block.stats.range.Intersect(day);
    if (part.empty()) continue;
    covered.Extend(part);
    bytes += block.stats.bytes * LengthMs(part) / LengthMs(block.stats.range);
  }
  if (covered.empty()) {
    const bool is_idle = !manifest.blocks.empty() && head_range.empty();
    return is_idle ? std::optional(0.0) : std::nullopt;
  }
  if (LengthMs(covered) < kMinSpanForGrowthMs) return std::nullopt;
  return bytes * kDayMs / LengthMs(covered);
}

// What the blocks will take once retention removes as much as comes in.
double BytesAtRest(const RetentionPolicy& policy, int64_t width_ms, double bytes_per_day) {
  double bytes = std::numeric_limits<double>::infinity();
  if (const Timestamp oldest = RetentionCutoffs(policy, 0, 0).LongestCutoff(); oldest != kMinTime)
    bytes = bytes_per_day * (static_cast<double>(width_ms) - static_cast<double>(oldest)) / kDayMs;
  return policy.max_bytes == 0 ? bytes : std::min(bytes, static_cast<double>(policy.max_bytes));
}

DiskForecast ForecastDisk(std::optional<double> bytes_per_day, const RetentionPolicy& policy,
                          int64_t width_ms, const DbStats& stats) {
  using enum DiskForecast::Outlook;
  const bool is_full =
      stats.disk_total_bytes > 0 && stats.disk_free_bytes <= stats.disk_reserve_bytes;
  if (is_full) return {kFull, bytes_per_day};
  if (!bytes_per_day || stats.disk_total_bytes == 0) return {kUnknown};
  const auto room = static_cast<double>(stats.disk_free_bytes - stats.disk_reserve_bytes);
  if (*bytes_per_day == 0 ||
      BytesAtRest(policy, width_ms, *bytes_per_day) <= stats.block_bytes + room) {
    return {kSteady, bytes_per_day};
  }
  return {kFilling, bytes_per_day, room / *bytes_per_day};
}

}  // namespace

StoreState DescribeStore(const Version& version, const DbOptions& options, const DbStats& stats,
                         int64_t now_ms) {
  const RetentionPolicy& policy = version.manifest.retention.policy;
  const int64_t width_ms = PartitionWidth(options, version.manifest.retention);
  StoreState state = {.partitions = PartitionsOf(version.manifest, width_ms)};
  for (const BlockEntry& block : version.manifest.blocks) {
    const block::BlockStats& held = block.stats;
    state.blocks.push_back({block.name, held.range, held.series, held.samples});
  }
  for (const HeadEntry& entry : version.heads) {
    state.head_series = std::max<uint64_t>(state.head_series, entry.head->index().size());
    state.head_samples += entry.head->store().samples();
    state.head_range.Extend(entry.head->store().range());
  }
  state.forecast = ForecastDisk(GrowthPerDay(version.manifest, state.head_range, now_ms), policy,
                                WidestSpanMs(options, version.manifest.retention), stats);
  return state;
}

}  // namespace millrace::db
