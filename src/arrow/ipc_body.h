#pragma once

#include <string_view>
#include <vector>

#include "arrow/array.h"
#include "arrow/ipc_metadata.h"

namespace millrace {

// What one batch's compressed buffers may expand to, and what all dictionaries may hold.
inline constexpr size_t kMostIpcDecodedBytes = 512 << 20;

struct IpcBatch {
  ArrayView array;  // Borrows from the message's body and from `decompressed`.
  std::vector<ByteBuffer> decompressed;
};

// Finds the columns of `schema` in `body`, and checks every length and offset. A dictionary column
// gets one empty child, for the caller to fill in.
absl::StatusOr<IpcBatch> DecodeIpcBody(const ArrowField& schema, const IpcMessage& message,
                                       std::string_view body);

}  // namespace millrace
