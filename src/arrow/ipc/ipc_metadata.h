#pragma once

// The FlatBuffers messages that describe an IPC stream's contents, as plain structures.

#include <cstdint>
#include <string_view>
#include <vector>

#include "arrow/ipc/field.h"
#include "base/buffer.h"
#include "base/status.h"

namespace millrace::arrow {

inline constexpr std::string_view kIpcFileMagic = "ARROW1";
inline constexpr int32_t kIpcContinuation = -1;  // Comes before a message's size.
inline constexpr size_t kIpcAlignment = 8;
inline constexpr size_t kMaxIpcFields = 16384;
inline constexpr size_t kMaxIpcMetadataBytes = 64 << 20;

// InvalidArgument for input that breaks the format.
absl::Status BrokenIpc(std::string_view cause);

struct IpcSchema {
  ArrowField root;
  std::vector<int64_t> dictionary_ids;  // For each column; meaningful if it has an index.
};

struct IpcNode {
  int64_t length;
  int64_t null_count;
};
struct IpcExtent {
  int64_t offset;
  int64_t length;
};
enum class IpcCodec { kNone, kLz4, kZstd };

// None of the numbers has been checked.
struct IpcMessage {
  enum class Kind { kSchema, kDictionary, kBatch };

  Kind kind = Kind::kBatch;
  int64_t body_bytes = 0;
  IpcSchema schema;
  int64_t dictionary_id = 0;
  bool is_delta = false;
  int64_t rows = 0;
  std::vector<IpcNode> nodes;
  std::vector<IpcExtent> buffers;
  std::vector<int64_t> view_buffer_counts;
  IpcCodec codec = IpcCodec::kNone;
};

// Where a file has a message.
struct IpcBlock {
  int64_t offset;
  int32_t metadata_bytes;
  int32_t padding;
  int64_t body_bytes;
};

struct IpcFooter {
  IpcSchema schema;
  std::vector<IpcBlock> dictionaries;
  std::vector<IpcBlock> batches;
};

// These verify the bytes first.
absl::StatusOr<IpcMessage> ParseIpcMessage(std::string_view bytes);
absl::StatusOr<IpcFooter> ParseIpcFooter(std::string_view bytes);

// These append, for the types that Millrace builds and without compression. A dictionary's id is
// its column's position.
void PutIpcMessage(const IpcMessage& message, ByteBuffer& out);
void PutIpcFooter(const IpcFooter& footer, ByteBuffer& out);

}  // namespace millrace::arrow
