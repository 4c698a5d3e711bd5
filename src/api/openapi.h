#pragma once

#include <span>
#include <string>
#include <string_view>

#include "http/server/route.h"

namespace millrace::api {

// An OpenAPI 3.1 document with the paths under /api/v1/, their methods, and the permission that
// each needs. It has no schemas. It is JSON, and so YAML too.
std::string DescribeAsOpenApi(std::span<const http::Route> routes, std::string_view version);

}  // namespace millrace::api
