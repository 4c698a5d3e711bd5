#pragma once

#include <memory>

#include "storage/read.h"

namespace millrace::storage {

// Shows the series of `deltas` that differ only in kDeltaStreamLabel as one, without that label.
// Their deltas of one millisecond are added. `deltas` was selected for `range`.
absl::StatusOr<std::unique_ptr<SeriesSet>> MergeStreams(std::unique_ptr<SeriesSet> deltas,
                                                        TimeRange range,
                                                        const ReadContext& context);

}  // namespace millrace::storage
