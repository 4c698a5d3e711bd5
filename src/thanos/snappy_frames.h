#pragma once

// Snappy's framing format, in which Thanos compresses gRPC messages.

#include <cstddef>
#include <string_view>

#include "base/buffer.h"
#include "base/status.h"

namespace millrace::thanos {

// Expands `message` into `scratch` if it is in frames, and else returns it as it is: no protobuf
// starts as frames do. Broken frames are InvalidArgument. A result over `limit_bytes` is
// OutOfRange, before it is allocated for, and the error names `limit_flag`.
absl::StatusOr<std::string_view> ExpandIfFramed(std::string_view message, size_t limit_bytes,
                                                std::string_view limit_flag, ByteBuffer& scratch);

}  // namespace millrace::thanos
