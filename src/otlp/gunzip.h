#pragma once

#include <string_view>

#include <absl/functional/function_ref.h>

#include "base/buffer.h"
#include "base/status.h"

namespace millrace::otlp {

// No protobuf message and no JSON text starts as gzip does.
inline bool LooksLikeGzip(std::string_view body) { return body.starts_with("\x1f\x8b"); }

// Replaces `out` with the contents of all members of `body`. `reserve` is called with a size before
// that much is allocated, and its error ends the work. A broken body is InvalidArgument, and one
// that expands past `limit_bytes` OutOfRange.
absl::Status Gunzip(std::string_view body, size_t limit_bytes,
                    absl::FunctionRef<absl::Status(size_t)> reserve, ByteBuffer& out);

}  // namespace millrace::otlp
