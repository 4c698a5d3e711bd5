#pragma once

#include "db/catalog/version.h"

namespace millrace::db {

// Whether `source` may hold anything that one of `deletions` removes. Reads only its index.
absl::StatusOr<bool> MayHoldDeleted(const storage::Queryable& source,
                                    const DeletePredicates& deletions,
                                    const storage::ReadContext& context);

}  // namespace millrace::db
