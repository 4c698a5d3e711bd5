#include "db/compaction/compaction_plan.h"

#include <algorithm>
#include <numeric>

namespace millrace::db {
namespace {

constexpr size_t kMaxInputs = 64;
constexpr int64_t kQuietMs = 10 * kMinuteMs;
// Rewriting this little costs no more than the syncs around it.
constexpr uint64_t kTinyBytes = 256 << 10;

// The minimum size of a merge's result, in eighths of its largest input.
constexpr uint64_t kGrowthWhileWritten = 32;
constexpr uint64_t kGrowthOnceQuiet = 9;

// The blocks of one partition, and any that overlap them, as after a change of width.
struct BlockGroup {
  std::vector<size_t> blocks;
  Timestamp end = kMinTime;
};

std::vector<BlockGroup> GroupByPartition(std::span<const BlockEntry> blocks, int64_t width_ms) {
  std::vector<size_t> by_start(blocks.size());
  std::iota(by_start.begin(), by_start.end(), 0);
  std::ranges::sort(by_start, {}, [blocks](size_t block) { return blocks[block].stats.range.min; });
  std::vector<BlockGroup> groups;
  for (const size_t block : by_start) {
    const TimeRange range = blocks[block].stats.range;
    if (groups.empty() || range.min > groups.back().end) groups.emplace_back();
    groups.back().blocks.push_back(block);
    groups.back().end =
        std::max({groups.back().end, range.max, PartitionOf(range.min, width_ms).max});
  }
  for (BlockGroup& group : groups) std::ranges::sort(group.blocks);
  return groups;
}

// The longest run of consecutive blocks in the group that is worth merging.
std::span<const size_t> ChooseStretch(std::span<const BlockEntry> blocks, const BlockGroup& group,
                                      bool has_ended, const CompactionLimits& limits,
                                      absl::FunctionRef<bool(size_t)> usable) {
  const bool is_quiet =
      has_ended && limits.now_ms - blocks[group.blocks.back()].flushed_ms >= kQuietMs;
  const uint64_t growth = is_quiet ? kGrowthOnceQuiet : kGrowthWhileWritten;
  std::span<const size_t> best;
  for (size_t first = 0; first < group.blocks.size(); ++first) {
    const TimeRange partition =
        PartitionOf(blocks[group.blocks[first]].stats.range.min, limits.partition_ms);
    uint64_t samples = 0;
    uint64_t largest = 0;
    uint64_t bytes = 0;
    bool shares_a_partition = false;  // Otherwise a merge might not reduce the number of blocks.
    for (size_t count = 1; count <= kMaxInputs && first + count <= group.blocks.size(); ++count) {
      const size_t block = group.blocks[first + count - 1];
      const block::BlockStats& stats = blocks[block].stats;
      bytes += stats.bytes;
      if (!usable(block) || bytes > limits.max_input_bytes) break;
      samples += stats.samples + 1;
      largest = std::max(largest, stats.samples + 1);
      shares_a_partition |= count > 1 && stats.range.Overlaps(partition);
      const bool pays = samples * 8 >= largest * growth || (has_ended && bytes <= kTinyBytes);
      if (pays && shares_a_partition && count > best.size()) best = {&group.blocks[first], count};
    }
  }
  return best;
}

}  // namespace

std::vector<size_t> PlanCompaction(std::span<const BlockEntry> blocks,
                                   const CompactionLimits& limits,
                                   absl::FunctionRef<bool(size_t)> usable) {
  const std::vector<BlockGroup> groups = GroupByPartition(blocks, limits.partition_ms);
  std::span<const size_t> best;
  for (const BlockGroup& group : groups) {
    const std::span<const size_t> stretch =
        ChooseStretch(blocks, group, &group != &groups.back(), limits, usable);
    if (stretch.size() >= best.size()) best = stretch;
  }
  return {best.begin(), best.end()};
}

}  // namespace millrace::db
