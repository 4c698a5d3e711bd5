#include "db/inspect/store_state.h"

#include <algorithm>

#include "db/compaction/span_layout.h"
#include "db/db.h"
#include "db/inspect/removed_data.h"
#include "db/retention/retention.h"

namespace millrace::db {
namespace {

std::vector<PartitionState> PartitionsOf(const Manifest& manifest, int64_t width_ms,
                                         const RemovedData& removed) {
  std::vector<const BlockEntry*> entries;
  entries.reserve(manifest.blocks.size());
  for (const BlockEntry& entry : manifest.blocks) entries.push_back(&entry);
  std::ranges::sort(entries, {}, [](const BlockEntry* entry) { return entry->stats.range.min; });

  std::vector<PartitionState> partitions;
  for (const BlockEntry* entry : entries) {
    const block::BlockStats* block = &entry->stats;
    const RemovedPart gone = removed.Of(entry->name);
    if (partitions.empty() || block->range.min > partitions.back().bounds.max)
      partitions.push_back({PartitionOf(block->range.min, width_ms)});
    PartitionState& partition = partitions.back();
    // A block from the time of a longer retention spans several.
    partition.bounds.Extend(PartitionOf(block->range.max, width_ms));
    partition.range.Extend(block->range);
    partition.bytes += block->bytes;
    partition.series = std::max(partition.series, block->series - gone.series);
    partition.samples += block->samples - gone.samples;
    partition.removed_samples += gone.samples;
    partition.removed_bytes += gone.bytes;
    ++partition.runs;
  }
  return partitions;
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
                         const RemovedData& removed, std::optional<double> bytes_per_day) {
  const RetentionPolicy& policy = version.manifest.retention.policy;
  const int64_t width_ms = PartitionWidth(options, version.manifest.retention);
  StoreState state = {.partitions = PartitionsOf(version.manifest, width_ms, removed)};
  for (const BlockEntry& block : version.manifest.blocks) {
    const block::BlockStats& held = block.stats;
    state.blocks.push_back({block.name, held.range, held.series, held.samples});
  }
  for (const HeadEntry& entry : version.heads) {
    state.head_series = std::max<uint64_t>(state.head_series, entry.head->index().size());
    state.head_samples += entry.head->store().samples();
    state.head_range.Extend(entry.head->store().range());
  }
  state.forecast =
      ForecastDisk(bytes_per_day, policy, WidestSpanMs(options, version.manifest.retention), stats);
  // With a bucket, old blocks make way for new ones.
  if (options.block_store != nullptr && state.forecast.outlook == DiskForecast::Outlook::kFilling)
    state.forecast = {DiskForecast::Outlook::kSteady, bytes_per_day};
  return state;
}

}  // namespace millrace::db
