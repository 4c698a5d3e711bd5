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

}  // namespace millrace::db
