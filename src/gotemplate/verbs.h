#pragma once

// One verb of Go's fmt package, applied to a plain value.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace millrace::gotemplate {

// As in %-8.2f.
struct Verb {
  char32_t letter = 'v';
  bool plus = false;
  bool minus = false;
  bool sharp = false;
  bool space = false;
  bool zero = false;
  bool names_fields = false;  // %+v, for which `plus` is false.
  bool is_source = false;     // %#v, for which `sharp` is false.
  size_t width = 0;
  std::optional<int> precision;
};

// Fills `text` up to the verb's width, which counts characters.
std::string Pad(const Verb& verb, std::string_view text);

// These return nullopt if the verb does not suit the type.
std::optional<std::string> FormatInteger(const Verb& verb, int64_t number);
std::optional<std::string> FormatFloat(const Verb& verb, double number);
std::optional<std::string> FormatString(const Verb& verb, std::string_view text);

}  // namespace millrace::gotemplate
