#include "http/net/url.h"

#include <arpa/inet.h>

#include <algorithm>
#include <memory>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/strip.h>
#include <curl/curl.h>

#include "base/text.h"

namespace millrace::http {
namespace {

// Reads `text`, which may be relative to `base` if that is not empty.
absl::StatusOr<HttpUrl> ResolveUrl(const std::string& base, const std::string& text) {
  const std::unique_ptr<CURLU, void (*)(CURLU*)> parsed(curl_url(), curl_url_cleanup);
  const auto set = [&](const std::string& whole) {
    return curl_url_set(parsed.get(), CURLUPART_URL, whole.c_str(), 0) == CURLUE_OK;
  };
  const auto get = [&](CURLUPart part, unsigned flags = 0) {
    char* value = nullptr;
    curl_url_get(parsed.get(), part, &value, flags);
    return TakeCurlText(value);
  };
  const bool is_url = (base.empty() || set(base)) && set(text);
  const std::string scheme = get(CURLUPART_SCHEME);
  if (!is_url || (scheme != "http" && scheme != "https") || !get(CURLUPART_USER).empty() ||
      !get(CURLUPART_PASSWORD).empty() ||
      !std::ranges::all_of(text + get(CURLUPART_HOST), absl::ascii_isgraph)) {
    return absl::InvalidArgumentError(
        absl::StrContains(text, '@')
            ? "a URL may not hold a user name or a password"
            : Cat(Quote(text), " is not a URL of the form http://HOST:PORT or https://HOST:PORT"));
  }
  HttpUrl url = {.is_https = scheme == "https",
                 .authority = absl::AsciiStrToLower(get(CURLUPART_HOST)),
                 .port = get(CURLUPART_PORT, CURLU_DEFAULT_PORT),
                 .path = get(CURLUPART_PATH),
                 .query = get(CURLUPART_QUERY)};
  if (const std::string zone = get(CURLUPART_ZONEID); !zone.empty())
    url.authority.insert(url.authority.size() - 1, "%25" + zone);
  url.host = std::string(absl::StripSuffix(absl::StripPrefix(url.authority, "["), "]"));
  if (!get(CURLUPART_PORT).empty()) url.authority += ":" + url.port;
  return url;
}

std::string_view WithoutEndSlashes(std::string_view path) {
  return path.substr(0, path.find_last_not_of('/') + 1);
}

}  // namespace

std::string TakeCurlText(char* text) {
  const std::unique_ptr<char, void (*)(void*)> owner(text, curl_free);
  return text != nullptr ? text : "";
}

absl::StatusOr<HttpUrl> HttpUrl::Parse(std::string_view text) {
  return ResolveUrl("", Cat(text.find("://") == text.npos ? "http://" : "", text));
}

absl::StatusOr<HttpUrl> HttpUrl::Follow(std::string_view location) const {
  return ResolveUrl(ToString(), std::string(location));
}

bool HttpUrl::IsLocal() const {
  const std::string name(absl::StripSuffix(host.substr(0, host.find('%')), "."));
  if (name == "localhost" || name.ends_with(".localhost")) return true;
  in6_addr address = {};
  const std::string as_ipv6 = absl::StrContains(name, ':') ? name : "::ffff:" + name;
  if (inet_pton(AF_INET6, as_ipv6.c_str(), &address) != 1) return false;
  if (IN6_IS_ADDR_V4MAPPED(&address)) {
    const uint32_t ipv4 = ntohl(address.s6_addr32[3]);
    return ipv4 == 0 || ipv4 >> 24 == 127 || ipv4 >> 16 == (169 << 8 | 254);
  }
  return IN6_IS_ADDR_LOOPBACK(&address) || IN6_IS_ADDR_LINKLOCAL(&address) ||
         IN6_IS_ADDR_UNSPECIFIED(&address);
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
    if (!absl::StrContains(external_url, "://") ||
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

}  // namespace millrace::http
