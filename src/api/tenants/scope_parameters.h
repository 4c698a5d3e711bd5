#pragma once

// The parameters that every route takes.

#include <string_view>

namespace millrace::api {

inline constexpr std::string_view kExtraLabel = "extra_label";
inline constexpr std::string_view kExtraFilters = "extra_filters[]";
inline constexpr std::string_view kPlainExtraFilters = "extra_filters";

inline bool IsScopeParameter(std::string_view name) {
  return name == kExtraLabel || name == kExtraFilters || name == kPlainExtraFilters;
}

}  // namespace millrace::api
