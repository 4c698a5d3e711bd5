#pragma once

// The ImportReaders of the text formats. docs/import-export.md says what each takes.

#include "storage/transfer/import.h"

namespace millrace {

absl::Status ImportCsv(ByteSource& in, const ImportOptions& options, Importer& importer);
absl::Status ImportPrometheusText(ByteSource& in, const ImportOptions& options, Importer& importer);
absl::Status ImportOpenMetrics(ByteSource& in, const ImportOptions& options, Importer& importer);
// Tells the three apart by their first lines.
absl::Status ImportAnyText(ByteSource& in, const ImportOptions& options, Importer& importer);

}  // namespace millrace
