#pragma once

#include "arrow/ipc/array.h"
#include "arrow/ipc/ipc_metadata.h"
#include "base/byte_stream.h"

namespace millrace::arrow {

enum class IpcForm { kStream, kFile };

// Writes a TableBuilder's batches as Arrow IPC. Each dictionary is written once, since not every
// reader accepts deltas or replacements. Columns that share a buffer share it in the output too.
class IpcWriter {
 public:
  // `out` must outlive the writer.
  IpcWriter(ByteSink& out, IpcForm form) : out_(out), form_(form) {}

  // Writes the schema, and the dictionaries of `batch`, which must serve all batches.
  absl::Status Start(const ArrowField& schema, const ArrayView& batch);
  absl::Status Write(const ArrayView& batch);
  absl::Status Finish();

 private:
  absl::StatusOr<IpcBlock> WriteMessage(const IpcMessage& message,
                                        std::span<const std::string_view> body);
  absl::Status Put(std::string_view bytes);
  absl::Status Flush();

  ByteSink& out_;
  const IpcForm form_;
  IpcFooter footer_;
  ByteBuffer held_;
  uint64_t flushed_bytes_ = 0;
};

}  // namespace millrace::arrow
