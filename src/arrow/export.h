#pragma once

#include "storage/export.h"

namespace millrace {

// ExportWriters for Arrow IPC. Memory grows with the distinct label values, not with the samples.
absl::Status WriteArrowStream(const ExportJob& job, ByteSink& out);
absl::Status WriteArrowFile(const ExportJob& job, ByteSink& out);

}  // namespace millrace
