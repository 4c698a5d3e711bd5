#pragma once

#include <string_view>
#include <vector>

#include "arrow/ipc/array.h"
#include "arrow/ipc/ipc_metadata.h"
#include "base/memory_budget.h"

namespace millrace::arrow {

// What one batch's compressed buffers may expand to, and what all dictionaries may hold.
inline constexpr size_t kMaxIpcDecodedBytes = 512 << 20;

struct IpcBatch {
  ArrayView array;  // Borrows from the message's body and from the buffers below.
  std::vector<ByteBuffer> decompressed;
  std::vector<ByteBuffer> text_offsets;  // With views. Only label columns need these.
  std::vector<ByteBuffer> list_offsets;
  MemoryReservation reservation = MemoryReservation();  // For `decompressed`.
};

// Offsets that another process may change are copied before they are checked. Whatever else changes
// in a body can give wrong values, but no wrong address.
enum class IpcBodies { kStable, kMayChange };

// Finds the columns of `schema` in `body`, and checks every length and offset. A dictionary column
// gets one empty child, for the caller to fill in.
absl::StatusOr<IpcBatch> DecodeIpcBody(const ArrowField& schema, const IpcMessage& message,
                                       std::string_view body, IpcBodies bodies = IpcBodies::kStable,
                                       MemoryBudget* memory = nullptr);

}  // namespace millrace::arrow
