#pragma once

#include "arrow/ipc/ipc_writer.h"
#include "storage/transfer/export.h"

namespace millrace::arrow {

// ExportWriters for Arrow IPC. Memory grows with the distinct label values, not with the samples.
absl::Status WriteArrowStream(const storage::ExportJob& job, ByteSink& out);
absl::Status WriteArrowFile(const storage::ExportJob& job, ByteSink& out);

// Either of them, with `notes` as the schema's custom metadata.
absl::Status WriteArrow(const storage::ExportJob& job, IpcForm form, const ArrowNotes& notes,
                        ByteSink& out);

}  // namespace millrace::arrow
