#pragma once

#include <string_view>

#include "base/buffer.h"
#include "base/status.h"

namespace millrace::otlp {

// Replaces `out` with the protobuf of an ExportMetricsServiceRequest in OTLP's JSON. Unknown fields
// are ignored. An error is InvalidArgument, and names the field.
absl::Status JsonToProtobuf(std::string_view json, ByteBuffer& out);

}  // namespace millrace::otlp
