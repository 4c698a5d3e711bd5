#pragma once

#include "head/head.h"
#include "storage/index_scan.h"

namespace millrace::head {

// Scans the head's index. A series' time range is accurate to about a second, and its size in bytes
// is not reported.
absl::Status ScanHeadIndex(const Head& head, const storage::IndexScan& scan,
                           storage::IndexVisitor& visitor);

}  // namespace millrace::head
