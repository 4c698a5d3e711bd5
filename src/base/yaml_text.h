#pragma once

#include <optional>
#include <string_view>

#include "base/text_scan.h"

namespace millrace::inline base {

// A tab in a line's indentation, at or before line `last`, counted from 0. yaml-cpp reports it as
// something else, and may do so some lines later.
inline std::optional<int> LineIndentedWithTab(std::string_view text, int last) {
  for (int line = 0; line <= last && !text.empty(); ++line) {
    const std::string_view rest = TakeUntil(text, '\n');
    const size_t start = rest.find_first_not_of(" \t");
    if (start != rest.npos && rest[start] != '#' && rest.find('\t') < start) return line;
  }
  return std::nullopt;
}

}  // namespace millrace::inline base
