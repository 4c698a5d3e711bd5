#pragma once

#include "head/head.h"
#include "storage/index_scan.h"

namespace millrace::head {

// A series' range is right to about a second, and it has no bytes.
absl::Status ScanHeadIndex(const Head& head, const storage::IndexScan& scan,
                           storage::IndexVisitor& visitor);

}  // namespace millrace::head
