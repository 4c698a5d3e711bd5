#pragma once

// Finds the series of deletes that have only their hashes left.

#include <map>
#include <span>
#include <vector>

#include "peers/store/delete_journal.h"
#include "peers/store/series_scan.h"

namespace millrace::peers {

// For each such delete that has a series in `store`: a selector for each of their metrics. One pass
// over all series serves all of `records`. Those that have selectors are left out.
absl::StatusOr<std::map<DeleteId, std::vector<Selector>>> FindMetricsOfHashes(
    std::span<const DeleteRecord> records, const PinnedStore& store,
    const storage::ReadContext& context);

// Selectors that match just the delete's series in `view`. `metrics` is from the call above.
absl::StatusOr<std::vector<Selector>> SelectorsOfHashes(const DeleteRecord& record,
                                                        std::span<const Selector> metrics,
                                                        const db::ReadView& view, TimeRange range,
                                                        const storage::ReadContext& context);

}  // namespace millrace::peers
