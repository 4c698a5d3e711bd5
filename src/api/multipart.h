#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/status.h"

namespace millrace::api {

// Returns the names and values of a multipart/form-data body (RFC 7578), in order. A malformed form
// is InvalidArgument. So is a file upload, because skipping it would silently drop a parameter.
absl::StatusOr<std::vector<std::pair<std::string, std::string>>> ParseMultipartForm(
    std::string_view body, std::string_view boundary);

}  // namespace millrace::api
