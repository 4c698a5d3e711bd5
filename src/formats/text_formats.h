#pragma once

// The ImportReaders and ExportWriters of the text formats. docs/import-export.md describes each.

#include "storage/transfer/export.h"
#include "storage/transfer/import.h"

namespace millrace::formats {

absl::Status ImportCsv(ByteSource& in, const storage::ImportOptions& options,
                       storage::Importer& importer);
absl::Status ImportPrometheusText(ByteSource& in, const storage::ImportOptions& options,
                                  storage::Importer& importer);
absl::Status ImportOpenMetrics(ByteSource& in, const storage::ImportOptions& options,
                               storage::Importer& importer);
// VictoriaMetrics's JSON lines, or saved replies of the query API.
absl::Status ImportJson(ByteSource& in, const storage::ImportOptions& options,
                        storage::Importer& importer);
absl::Status ImportLineProtocol(ByteSource& in, const storage::ImportOptions& options,
                                storage::Importer& importer);
// Tells these apart by their first lines.
absl::Status ImportAnyText(ByteSource& in, const storage::ImportOptions& options,
                           storage::Importer& importer);

// Both read the selection twice. The first pass, which is cheap next to printing, finds the
// columns or metric families and checks that the format can hold every sample.
absl::Status ExportCsv(const storage::ExportJob& job, ByteSink& out);
absl::Status ExportOpenMetrics(const storage::ExportJob& job, ByteSink& out);

}  // namespace millrace::formats
