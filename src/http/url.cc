#include "http/url.h"

#include <algorithm>
#include <charconv>
#include <cstdint>

#include <absl/strings/ascii.h>

#include "base/text.h"
#include "base/text_scan.h"
#include "http/message.h"

namespace millrace {
namespace {

// The scheme of `text`, or empty if it has none.
std::string_view SchemeOf(std::string_view text) {
  const size_t end = text.find("://");
  return end != text.npos && end < text.find_first_of("/?#") ? text.substr(0, end) : "";
}

std::string_view WithoutEndSlashes(std::string_view path) {
  return path.substr(0, path.find_last_not_of('/') + 1);
}

}  // namespace

absl::StatusOr<HttpUrl> HttpUrl::Parse(std::string_view text) {
  const auto bad = [text] {
    if (text.find('@') != text.npos) {
      return absl::InvalidArgumentError("a URL may not hold a user name or a password");
    }
    return absl::InvalidArgumentError(
        Cat(Quote(text), " is not a URL of the form http://HOST:PORT or https://HOST:PORT"));
  };
  if (!std::ranges::all_of(text, absl::ascii_isgraph)) return bad();
  HttpUrl url;
  std::string_view rest = text.substr(0, text.find('#'));
  if (const std::string_view scheme = SchemeOf(rest); !scheme.empty()) {
    url.is_https = EqualsInAnyCase(scheme, "https");
    if (!url.is_https && !EqualsInAnyCase(scheme, "http")) return bad();
    rest.remove_prefix(scheme.size() + 3);
  }
  const std::string_view place = TakeUntil(rest, '?');
  url.query = rest;
  url.authority = absl::AsciiStrToLower(ToAbsl(place.substr(0, place.find('/'))));
  url.path = place.substr(url.authority.size());

  std::string_view host = url.authority;
  uint16_t port = url.is_https ? 443 : 80;
  if (const size_t colon = host.rfind(':'); colon != host.npos && !host.ends_with(']')) {
    const auto [end, fault] = std::from_chars(host.begin() + colon + 1, host.end(), port);
    if (fault != std::errc() || end != host.end()) return bad();
    host = host.substr(0, colon);
  }
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  if (host.empty() || host.find_first_of("@\\\"'[]") != host.npos) return bad();
  url.host = host;
  url.port = Cat(port);
  return url;
}

absl::StatusOr<HttpUrl> HttpUrl::Follow(std::string_view location) const {
  if (!SchemeOf(location).empty()) return Parse(location);
  if (location.starts_with("//")) return Parse(Cat(is_https ? "https:" : "http:", location));
  if (location.starts_with('/')) return Parse(Cat(origin(), location));
  if (location.starts_with('?')) return Parse(Cat(origin(), path, location));
  return Parse(Cat(origin(), path.substr(0, path.rfind('/')), "/", location));
}

absl::Status NormalizeWebRoot(std::string& external_url, std::string& route_prefix) {
  if (!external_url.empty()) {
    // Prometheus takes a bare path too, and its users' settings often have one.
    if (external_url.starts_with('/')) {
      if (route_prefix.empty()) route_prefix = external_url;
      external_url.clear();
      return Annotate(NormalizeWebRoot(external_url, route_prefix), "--web.external-url");
    }
    const absl::StatusOr<HttpUrl> url = HttpUrl::Parse(external_url);
    MR_TRY(Annotate(url.status(), "--web.external-url"));
    if (SchemeOf(external_url).empty() ||
        external_url.find_first_of("?#\"'") != external_url.npos) {
      return absl::InvalidArgumentError(
          "--web.external-url must be as in https://example.com/millrace, with no query or quote");
    }
    external_url = Cat(url->origin(), WithoutEndSlashes(url->path));
    if (route_prefix.empty()) route_prefix = url->path;
  }
  if (!std::ranges::all_of(route_prefix, absl::ascii_isgraph) ||
      route_prefix.find_first_of("?#\\\"'") != route_prefix.npos) {
    return absl::InvalidArgumentError(
        Cat(Quote(route_prefix), " is not a path as in /millrace (--web.route-prefix)"));
  }
  const std::string_view path = WithoutEndSlashes(route_prefix);
  route_prefix = path.empty() ? "" : Cat("/", path.substr(path.find_first_not_of('/')));
  return absl::OkStatus();
}

}  // namespace millrace
