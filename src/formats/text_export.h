#pragma once

// The ExportWriters of the text formats. Both read the selection twice: first to learn its shape
// and whether they can hold it, which costs little beside printing it.

#include "storage/transfer/export.h"

namespace millrace::formats {

absl::Status ExportCsv(const storage::ExportJob& job, ByteSink& out);
absl::Status ExportOpenMetrics(const storage::ExportJob& job, ByteSink& out);

}  // namespace millrace::formats
