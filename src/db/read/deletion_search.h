#pragma once

#include "db/catalog/version.h"

namespace millrace {

// Whether `source` may hold anything that one of `deletions` removes. Reads only its index.
absl::StatusOr<bool> MayHoldDeleted(const Queryable& source, const DeletePredicates& deletions,
                                    const ReadContext& context);

}  // namespace millrace
