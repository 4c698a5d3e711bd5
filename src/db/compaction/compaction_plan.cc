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
constexpr uint64_t kGrowthOncePassed = 16;
constexpr uint64_t kGrowthOnceQuiet = 9;

// The blocks of one span, and any that overlap them, as after a change of width.
struct BlockGroup {
  std::vector<size_t> blocks;
  Timestamp end = kMinTime;
  bool is_cold = true;  // Each of its spans has several partitions.
};

std::vector<BlockGroup> GroupBySpan(std::span<const BlockEntry> blocks, const SpanLayout& layout) {
  std::vector<size_t> by_start(blocks.size());
  std::iota(by_start.begin(), by_start.end(), 0);
  std::ranges::sort(by_start, {}, [blocks](size_t block) { return blocks[block].stats.range.min; });
  std::vector<BlockGroup> groups;
  for (const size_t block : by_start) {
    const TimeRange range = blocks[block].stats.range;
    if (groups.empty() || range.min > groups.back().end) groups.emplace_back();
    BlockGroup& group = groups.back();
    const TimeRange span = layout.SpanOf(range.min);
    group.blocks.push_back(block);
    group.end = std::max({group.end, range.max, span.max});
    group.is_cold &= !layout.IsPartition(span);
  }
  for (BlockGroup& group : groups) std::ranges::sort(group.blocks);
  return groups;
}

// When a run of a group's blocks is worth merging.
struct MergeTerms {
  uint64_t growth = kGrowthWhileWritten;
  size_t min_inputs = 2;
  uint64_t tiny_bytes = 0;  // A run this small is worth it whatever its growth and length.
  uint64_t max_bytes = 0;
};

MergeTerms TermsFor(std::span<const BlockEntry> blocks, const BlockGroup& group, bool is_last,
                    const CompactionLimits& limits) {
  MergeTerms terms = {.max_bytes = limits.max_input_bytes};
  if (is_last && !group.is_cold) return terms;
  terms.tiny_bytes = kTinyBytes;
  if (group.is_cold) terms.max_bytes = std::min(terms.max_bytes, limits.max_span_input_bytes);
  const BlockEntry& newest = blocks[group.blocks.back()];
  if (limits.now_ms - newest.flushed_ms >= kQuietMs) {
    terms.growth = kGrowthOnceQuiet;
  } else if (group.is_cold && newest.rank.front() < blocks.back().rank.front()) {
    terms.growth = kGrowthOncePassed;
  } else if (group.is_cold) {
    terms.min_inputs = kMaxInputs;
  }
  return terms;
}

// The longest run of consecutive blocks in the group that is worth merging.
std::span<const size_t> ChooseStretch(std::span<const BlockEntry> blocks, const BlockGroup& group,
                                      const SpanLayout& layout, const MergeTerms& terms,
                                      absl::FunctionRef<bool(size_t)> usable) {
  std::span<const size_t> best;
  for (size_t first = 0; first < group.blocks.size(); ++first) {
    const TimeRange span = layout.SpanOf(blocks[group.blocks[first]].stats.range.min);
    uint64_t samples = 0;
    uint64_t largest = 0;
    uint64_t bytes = 0;
    bool shares_a_span = false;  // Otherwise a merge might not reduce the number of blocks.
    for (size_t count = 1; count <= kMaxInputs && first + count <= group.blocks.size(); ++count) {
      const size_t block = group.blocks[first + count - 1];
      const block::BlockStats& stats = blocks[block].stats;
      bytes += stats.bytes;
      if (!usable(block) || bytes > terms.max_bytes) break;
      samples += stats.samples + 1;
      largest = std::max(largest, stats.samples + 1);
      shares_a_span |= count > 1 && stats.range.Overlaps(span);
      const bool pays = (samples * 8 >= largest * terms.growth && count >= terms.min_inputs) ||
                        bytes < terms.tiny_bytes;
      if (pays && shares_a_span && count > best.size()) best = {&group.blocks[first], count};
    }
  }
  return best;
}

}  // namespace

std::vector<size_t> PlanCompaction(std::span<const BlockEntry> blocks, const SpanLayout& layout,
                                   const CompactionLimits& limits,
                                   absl::FunctionRef<bool(size_t)> usable) {
  const std::vector<BlockGroup> groups = GroupBySpan(blocks, layout);
  std::span<const size_t> best;
  for (const BlockGroup& group : groups) {
    const MergeTerms terms = TermsFor(blocks, group, &group == &groups.back(), limits);
    const std::span<const size_t> stretch = ChooseStretch(blocks, group, layout, terms, usable);
    if (stretch.size() >= best.size()) best = stretch;
  }
  return {best.begin(), best.end()};
}

}  // namespace millrace::db
