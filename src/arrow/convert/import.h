#pragma once

#include "storage/transfer/import.h"

namespace millrace::arrow {

// An ImportReader for Arrow IPC, as a stream or a file. Errors count rows across all batches.
absl::Status ReadArrow(ByteSource& in, const storage::ImportOptions& options,
                       storage::Importer& importer);

}  // namespace millrace::arrow
