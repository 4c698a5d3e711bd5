#pragma once

// The JSON that wraps every answer of Prometheus's API.

#include <span>
#include <string>
#include <string_view>

#include "api/json_object.h"
#include "base/status.h"
#include "http/net/message.h"

namespace millrace::api {

// A JSON list of the first ten annotations, and then a count of the rest. `kind` is "warning" or
// "info".
std::string AnnotationsJson(std::string_view kind, std::span<const std::string> all);

// The text before and after the data, for a reply that streams it.
inline constexpr std::string_view kSuccessOpening = R"({"status":"success","data":)";
std::string SuccessClosing(std::span<const std::string> warnings,
                           std::span<const std::string> infos);

// `data` is JSON.
std::string SuccessJson(std::string_view data);
http::Response ApiSuccess(std::string_view data);

// {"status":"error","errorType":type}, to which the caller adds "error".
JsonObject ErrorEnvelope(std::string_view type);
// With the HTTP status and the errorType that Prometheus gives that kind of error.
http::Response ApiError(const absl::Status& status);
std::string_view ApiErrorType(absl::StatusCode code);

// 503 with Retry-After.
http::Response ApiBusy(std::string_view why);

}  // namespace millrace::api
