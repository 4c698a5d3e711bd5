#pragma once

#include "storage/transfer/import.h"

namespace millrace::arrow {

// An ImportReader for Arrow IPC, as a stream or as a file. A place is a row, over all batches.
absl::Status ReadArrow(ByteSource& in, const storage::ImportOptions& options,
                       storage::Importer& importer);

}  // namespace millrace::arrow
