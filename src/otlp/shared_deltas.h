#pragma once

#include <cstddef>

#include "otlp/series_table.h"

namespace millrace::otlp {

// Two libraries of one program may each have a metric of the same name. If their scopes are equal
// too, as when they have no name, their points have one time and one series, so the later delta
// would replace the earlier. This adds the earlier to it. The last resource of the batch begins at
// `first_metric` and `first_row`.
void AddUpSharedDeltas(const SeriesTable& table, size_t first_metric, size_t first_row,
                       storage::WriteBatch& batch);

}  // namespace millrace::otlp
