#pragma once

// The bodies of OTLP's replies, in the encoding of the request.

#include <string>
#include <string_view>

#include "base/status.h"
#include "otlp/receiver.h"

namespace millrace::otlp {

// An ExportMetricsServiceResponse. It has a partial success if anything was rejected.
std::string EncodeResponse(const ExportResult& result, bool as_json);

// A google.rpc.Status.
std::string EncodeStatus(absl::StatusCode code, std::string_view message, bool as_json);
// The inverse, for protobuf.
absl::Status DecodeStatus(std::string_view encoded);

}  // namespace millrace::otlp
