#pragma once

// Strings of Prometheus's text format and of OpenMetrics, which escape only \\, \" and \n.

#include <string>
#include <string_view>

namespace millrace::inline base {

inline void AppendExpositionText(std::string_view text, bool in_quotes, std::string& out) {
  if (in_quotes) out += '"';
  for (const char c : text) {
    if (c == '\n' || c == '"' || c == '\\') out += '\\';
    out += c == '\n' ? 'n' : c;
  }
  if (in_quotes) out += '"';
}

inline std::string ExpositionQuote(std::string_view text) {
  std::string quoted;
  AppendExpositionText(text, true, quoted);
  return quoted;
}

}  // namespace millrace::inline base
