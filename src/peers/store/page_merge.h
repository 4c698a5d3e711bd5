#pragma once

#include <cstdint>

#include "db/db.h"
#include "peers/options.h"
#include "peers/store/series_scan.h"
#include "storage/batch_builder.h"

namespace millrace::peers {

struct MergeCounts {
  uint64_t samples = 0;  // Those that were missing, and those of the next two.
  uint64_t replaced = 0;
  uint64_t ties = 0;
  uint64_t exemplars = 0;
  uint64_t kept = 0;  // Local samples that won against another value.

  bool stored_any() const { return samples + exemplars > 0; }
  void Add(const MergeCounts& more);
};

// Writes past the write rules and the hooks, and waits.
absl::Status WriteRepair(db::Db& db, storage::WriteBatch& batch);

// Stores what `local` lacks of `page`, or has from an earlier write. No other write may reach the
// page's times between the pinning of `local` and the return. `range` covers them.
absl::StatusOr<MergeCounts> MergePage(const Page& page, TimeRange range, const PinnedStore& local,
                                      db::Db& samples, db::Db& records, const PeerOptions& options,
                                      const storage::ReadContext& context);

}  // namespace millrace::peers
