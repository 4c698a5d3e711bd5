#pragma once

// Reads that span many blocks. They ask the remote ones all at once, so that their round trips do
// not add up.

#include <span>
#include <vector>

#include "db/catalog/version.h"

namespace millrace::db {

// The version's blocks whose range overlaps `range`.
std::vector<size_t> BlocksIn(const Version& version, TimeRange range);

// As Version::SelectBlock() for each of `blocks`, in that order. Leaves out those with no series.
absl::StatusOr<std::vector<storage::MergeInput>> SelectBlocks(
    const Version& version, std::span<const size_t> blocks, std::span<const Matcher> selector,
    TimeRange range, const storage::ReadContext& context, const storage::SeriesLimit& limit = {});

// Call it before reading the indexes of the blocks in `range`, one after another.
absl::Status FetchIndexes(const Version& version, TimeRange range,
                          const storage::ReadContext& context);

}  // namespace millrace::db
