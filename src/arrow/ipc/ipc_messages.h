#pragma once

// Splits Arrow IPC into messages. Each is FlatBuffers metadata (ipc_metadata.h), followed by a body
// with the column buffers (ipc_body.h).
//
//   stream   schema, dictionary..., batch..., end marker
//   file     "ARROW1", messages, a footer with their offsets, "ARROW1"

#include <memory>
#include <optional>
#include <string_view>

#include "arrow/ipc/ipc_metadata.h"
#include "base/byte_stream.h"

namespace millrace::arrow {

class IpcMessages {
 public:
  struct Framed {
    IpcMessage message;
    std::string_view body;
  };

  // Bodies lie in `bytes`, which must outlive them.
  static absl::StatusOr<std::unique_ptr<IpcMessages>> InPlace(std::string_view bytes);
  // A body is valid until the next call of Next(). To bound memory, a large body is spooled to a
  // file in `spool_dir`. So is all input in the file format, since its footer must be read first.
  static absl::StatusOr<std::unique_ptr<IpcMessages>> From(ByteSource& in,
                                                           std::string_view spool_dir);

  virtual ~IpcMessages() = default;
  // Empty at the end. A file gives its schema, then its dictionaries, then its batches.
  virtual absl::StatusOr<std::optional<Framed>> Next() = 0;
};

}  // namespace millrace::arrow
