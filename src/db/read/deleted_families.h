#pragma once

#include <string>
#include <vector>

#include "db/read/read_view.h"

namespace millrace::db {

// The metric families, as stored and sorted, whose metadata goes with `deletion`. Those are the
// ones that have no series left after it, and that it either took series of, or names for all time.
// A tenant's family goes by that tenant's series alone. `before` must show expired samples.
absl::StatusOr<std::vector<std::string>> FindDeletedFamilies(
    const ReadView& before, const storage::DeletePredicate& deletion);

// For a delete that is over, and whose series may be gone: the families, as stored and sorted, that
// have no series, and that one of its selectors may have taken series of.
absl::StatusOr<std::vector<std::string>> FindEmptyFamilies(const ReadView& view,
                                                           std::span<const Selector> selectors,
                                                           const storage::ReadContext& context);

}  // namespace millrace::db
