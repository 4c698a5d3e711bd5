#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include <absl/functional/function_ref.h>

#include "db/catalog/manifest.h"
#include "db/compaction/span_layout.h"

namespace millrace::db {

struct CompactionLimits {
  int64_t now_ms = 0;
  uint64_t max_input_bytes = UINT64_MAX;
  uint64_t max_span_input_bytes = UINT64_MAX;  // In a span of several partitions.
};

// Chooses the next blocks to compact. Returns their indexes in `blocks`, in ascending order, or
// none if no merge is worthwhile. Blocks that are not `usable` are left alone.
//
// Blocks are grouped by span, and the choice is a run of consecutive blocks of one group. So
// the result can replace them in the manifest without changing which write wins. A run is
// worthwhile if it has at least four times the samples of its largest block. A sample is then
// rewritten only a few times, and a few late samples never cause a large rewrite. With sizes in
// samples:
//
//   1 1 1       no merge: 3 is less than 4 * 1
//   1 1 1 1     all four merge
//   9 1 1 1 1   the last four merge: with the first, 13 is less than 4 * 9
//
// Once a later partition has blocks, the rule is relaxed. Runs of up to 256 KiB merge whatever
// their sizes, and after ten minutes without a flush into the partition, the factor drops from 4 to
// 9/8.
//
// A span of several partitions is cold, so it is written by a backfill or by late samples. It waits
// for those to end, and is then merged once: the factor is 2 as soon as a flush has passed it by,
// and 9/8 after the ten minutes. Until then only a run of 64 blocks merges.
std::vector<size_t> PlanCompaction(std::span<const BlockEntry> blocks, const SpanLayout& layout,
                                   const CompactionLimits& limits,
                                   absl::FunctionRef<bool(size_t block)> usable);

}  // namespace millrace::db
