#include "base/text_scan.h"

#include <algorithm>

#include <absl/strings/match.h>

#include "base/text.h"

namespace millrace::inline base {

std::string_view TakeUntil(std::string_view& rest, char separator) {
  const std::string_view taken = rest.substr(0, rest.find(separator));
  rest.remove_prefix(std::min(taken.size() + 1, rest.size()));
  return taken;
}

bool EqualsIgnoreCase(std::string_view a, std::string_view b) {
  return a.size() == b.size() && absl::EqualsIgnoreCase(ToAbsl(a), ToAbsl(b));
}

size_t CountCharacters(std::string_view text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xc0) != 0x80; });
}

std::optional<ListenAddressView> ParseListenAddress(std::string_view address) {
  const size_t colon = address.rfind(':');
  if (colon == std::string_view::npos) return std::nullopt;
  const std::optional<uint16_t> port = ParseInt<uint16_t>(address.substr(colon + 1));
  if (!port) return std::nullopt;
  std::string_view host = address.substr(0, colon);
  if (host.empty()) return ListenAddressView{std::nullopt, *port};
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  return ListenAddressView{host, *port};
}

}  // namespace millrace::inline base
