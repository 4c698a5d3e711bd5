#pragma once

// The ImportReaders of the text formats. docs/import-export.md says what each takes.

#include "storage/transfer/import.h"

namespace millrace::formats {

absl::Status ImportCsv(ByteSource& in, const storage::ImportOptions& options,
                       storage::Importer& importer);
absl::Status ImportPrometheusText(ByteSource& in, const storage::ImportOptions& options,
                                  storage::Importer& importer);
absl::Status ImportOpenMetrics(ByteSource& in, const storage::ImportOptions& options,
                               storage::Importer& importer);
// Tells the three apart by their first lines.
absl::Status ImportAnyText(ByteSource& in, const storage::ImportOptions& options,
                           storage::Importer& importer);

}  // namespace millrace::formats
