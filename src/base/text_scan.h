#pragma once

// Small steps of reading text.

#include <charconv>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace millrace::inline base {

// Removes the text up to the first `separator` from `rest`, and that too, and returns the text.
std::string_view TakeUntil(std::string_view& rest, char separator);

// Only ASCII letters have a case here.
bool EqualsIgnoreCase(std::string_view a, std::string_view b);

// The code points of UTF-8 text.
size_t CountCharacters(std::string_view text);

// Nothing unless all of `text` is a decimal integer that fits. It takes no space and no plus sign.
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
