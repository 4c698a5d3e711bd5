#pragma once

// Cuts Arrow IPC, in the form of a stream or of a file, into messages.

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
  // A body is valid until the next call of Next(). Memory is bounded: a large body waits in a file
  // in `spool_dir`, and so does all of the file form, which only its footer explains.
  static absl::StatusOr<std::unique_ptr<IpcMessages>> From(ByteSource& in,
                                                           std::string_view spool_dir);

  virtual ~IpcMessages() = default;
  // Empty at the end. A file gives its schema, then its dictionaries, then its batches.
  virtual absl::StatusOr<std::optional<Framed>> Next() = 0;
};

}  // namespace millrace::arrow
