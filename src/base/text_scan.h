#pragma once

// Small helpers for parsing text.

#include <charconv>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace millrace::inline base {

// Returns the text before the first `separator`, and removes both from `rest`.
std::string_view TakeUntil(std::string_view& rest, char separator);

// Ignores the case of ASCII letters only.
bool EqualsIgnoreCase(std::string_view a, std::string_view b);

// Counts the code points of UTF-8 text.
size_t CountCharacters(std::string_view text);

// Returns nullopt unless all of `text` is a decimal integer in range. Rejects spaces and a plus
// sign.
template <typename Integer>
std::optional<Integer> ParseInt(std::string_view text) {
  Integer number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

struct ListenAddressView {
  std::optional<std::string_view> host;  // Without brackets. Absent for every interface.
  uint16_t port = 0;
};

// Reads host:port, [IPv6]:port or :port.
std::optional<ListenAddressView> ParseListenAddress(std::string_view address);

}  // namespace millrace::inline base
