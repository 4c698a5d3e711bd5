#pragma once

#include <string_view>

namespace millrace::inline model {

// The label whose value is the tenant that a series belongs to.
inline constexpr std::string_view kTenantLabel = "tenant_id";

}  // namespace millrace::inline model
