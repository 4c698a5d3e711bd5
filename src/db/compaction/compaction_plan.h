#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include <absl/functional/function_ref.h>

#include "db/catalog/manifest.h"

namespace millrace::db {

struct CompactionLimits {
  int64_t partition_ms = 0;
  int64_t now_ms = 0;
  uint64_t max_input_bytes = UINT64_MAX;
};

// Chooses blocks to merge, by their places in `blocks`, rising; none if nothing is worth it. No
// block outside the choice both overlaps one inside and stands between them, so the result can take
// the place of the last. Blocks that are not `usable` are left as they are.
//
// Blocks merge when the result is four times the largest of them, so a sample is rewritten a few
// times in all, and a late one never causes a large rewrite. A partition that has ended and gone
// quiet is folded further: see the source.
std::vector<size_t> PlanCompaction(std::span<const BlockEntry> blocks,
                                   const CompactionLimits& limits,
                                   absl::FunctionRef<bool(size_t block)> usable);

}  // namespace millrace::db
