#pragma once

#include <string_view>
#include <vector>

#include "arrow/ipc/array.h"
#include "arrow/ipc/ipc_metadata.h"
#include "base/memory_budget.h"

namespace millrace::arrow {

// The limit on one batch's decompressed buffers, and on all dictionaries together.
inline constexpr size_t kMaxIpcDecodedBytes = 512 << 20;

struct IpcBatch {
  ArrayView array;  // Borrows from the message's body and from the buffers below.
  std::vector<ByteBuffer> decompressed;
  std::vector<ByteBuffer> text_offsets;  // Also Utf8View views. Only labels need these.
  std::vector<ByteBuffer> list_offsets;
  MemoryReservation reservation = MemoryReservation();  // For `decompressed`.
};

// With kMayChange, another process may write to the body, so offsets are copied before they are
// checked. Any other change can give wrong values, but no out-of-bounds read.
enum class IpcBodies { kStable, kMayChange };

// Finds the columns of `schema` in `body`, and checks every length and offset. A dictionary column
// gets one empty child, for the caller to fill in.
absl::StatusOr<IpcBatch> DecodeIpcBody(const ArrowField& schema, const IpcMessage& message,
                                       std::string_view body, IpcBodies bodies = IpcBodies::kStable,
                                       MemoryBudget* memory = nullptr);

}  // namespace millrace::arrow
