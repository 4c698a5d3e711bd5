#pragma once

#include "block/block_reader.h"
#include "storage/index_scan.h"

namespace millrace::block {

// As QueryableBlock::ScanIndex(). `pages` reads the same file as `block`.
absl::Status ScanBlockIndex(const BlockReader& block, const PageReader& pages,
                            const storage::IndexScan& scan, storage::IndexVisitor& visitor);

}  // namespace millrace::block
