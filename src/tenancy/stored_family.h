#pragma once

// Metadata has no labels, so its tenant is stored in the name of its metric family: a separator,
// the tenant, a separator and the family as sent.

#include <algorithm>
#include <array>
#include <span>
#include <string>
#include <string_view>

#include "base/text.h"

namespace millrace::tenancy {

struct StoredFamily {
  static constexpr std::string_view kSeparator = "\x1f";

  static StoredFamily Parse(std::string_view stored) {
    const size_t end = stored.starts_with(kSeparator) ? stored.find(kSeparator, 1) : stored.npos;
    if (end == stored.npos) return {"", stored};
    return {stored.substr(1, end - 1), stored.substr(end + 1)};
  }
  std::string Format() const { return Cat(kSeparator, tenant, kSeparator, family); }

  std::string_view tenant;  // Empty if it was written without one.
  std::string_view family;
};

// What the names of a family's series add to its own.
inline constexpr std::array kFamilySuffixes = {"",     "_total", "_bucket", "_count",
                                               "_sum", "_info",  "_gcount", "_gsum"};

// `metrics` is sorted.
inline bool HasMetricOfFamily(std::span<const std::string> metrics, std::string_view family) {
  return std::ranges::any_of(kFamilySuffixes, [&](const char* suffix) {
    return std::ranges::binary_search(metrics, Cat(family, suffix));
  });
}

}  // namespace millrace::tenancy
