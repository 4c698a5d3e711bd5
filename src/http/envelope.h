#pragma once

// The JSON that wraps every answer of Prometheus's API.

#include <string_view>

#include "base/status.h"
#include "http/message.h"

namespace millrace {

// `data` is JSON.
Response ApiSuccess(std::string_view data);

// With the HTTP status and the errorType that Prometheus gives that kind of error.
Response ApiError(const absl::Status& status);

}  // namespace millrace
