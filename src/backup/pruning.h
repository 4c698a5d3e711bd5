#pragma once

#include <cstdint>

#include "backup/inventory.h"
#include "model/time.h"

namespace millrace::backup {

// A generation is removed only if both rules let it go.
struct KeepPolicy {
  // --keep: for how long it stays after the next one has replaced it. Its own age does not count,
  // or the first run after a long pause would remove every generation from before a mistake.
  int64_t keep_ms = 30 * kDayMs;
  // --keep-last: how many of the newest stay, whatever the clock says. At least 1.
  uint64_t keep_last = 7;
};

struct PruneReport {
  uint64_t generations_kept = 0;
  uint64_t generations_removed = 0;
  uint64_t bytes_removed = 0;
};

// Removes the generations that `policy` lets go, the runs that were started and given up, and then
// the blocks that nothing lists. The last of `inventory.finished` was made just now. While a
// generation that stays is damaged, no block is removed.
absl::StatusOr<PruneReport> Prune(objstore::Bucket& bucket, const Inventory& inventory,
                                  const KeepPolicy& policy, const objstore::CallContext& context);

}  // namespace millrace::backup
