#pragma once

#include <bit>
#include <cstdint>
#include <string_view>

namespace millrace::inline base {

inline constexpr char32_t kBadRune = 0xfffd;

// A Unicode code point, and its length in UTF-8.
struct Rune {
  // False for a byte that is not UTF-8, but true for a well-formed U+FFFD.
  bool is_valid() const { return code != kBadRune || size != 1; }

  char32_t code;
  size_t size;
};

// The first character of `text`, which is not empty. A byte that is not UTF-8 gives {kBadRune, 1}.
inline Rune FirstRune(std::string_view text) {
  constexpr Rune kInvalid = {kBadRune, 1};
  const auto lead = static_cast<uint8_t>(text[0]);
  if (lead < 0x80) return {lead, 1};
  const auto size = static_cast<size_t>(std::countl_one(lead));
  if (size < 2 || size > 4 || size > text.size()) return kInvalid;
  char32_t code = lead & (0x7fU >> size);
  for (size_t i = 1; i < size; ++i) {
    if ((text[i] & 0xc0) != 0x80) return kInvalid;
    code = code << 6 | (text[i] & 0x3f);
  }
  constexpr char32_t kMinOfSize[] = {0, 0, 0x80, 0x800, 0x10000};
  const bool is_surrogate = code >= 0xd800 && code <= 0xdfff;
  return code < kMinOfSize[size] || code > 0x10ffff || is_surrogate ? kInvalid : Rune{code, size};
}

}  // namespace millrace::inline base
