#pragma once

// What the count of cardinality cannot learn from an index.

#include <absl/functional/function_ref.h>

#include "storage/index_scan.h"

namespace millrace::db {

// Visits the series that have samples in the scan's range, each with the range of those samples and
// an estimate of the bytes that they will take in a block. `samples` is about how many `source`
// has. Unlike a scan of an index, it numbers a label again for each series.
absl::Status ScanUnflushed(const storage::Queryable& source, uint64_t samples,
                           const storage::IndexScan& scan, storage::IndexVisitor& visitor);

// Calls `take` for each series that has samples before the scan's range and after it, but none in
// it. Decodes at most a chunk of each series.
absl::Status ForEachPausedSeries(const storage::Queryable& source, const storage::IndexScan& scan,
                                 absl::FunctionRef<absl::Status(LabelsView)> take);

}  // namespace millrace::db
