#pragma once

#include <string>
#include <string_view>

#include "base/status.h"

namespace millrace::http {

// An http or https URL, with the scheme and the host in lower case.
struct HttpUrl {
  bool is_https = false;
  std::string authority;  // The host, and the port if it was written.
  std::string host;       // An IPv6 address is without its brackets.
  std::string port;
  std::string path;  // Begins with a slash.
  std::string query;

  // Without a scheme it is http. A fragment is dropped. An error never shows a password.
  static absl::StatusOr<HttpUrl> Parse(std::string_view text);

  // Where a redirect from here to `location` leads.
  absl::StatusOr<HttpUrl> Follow(std::string_view location) const;

  bool HasOriginOf(const HttpUrl& other) const {
    return is_https == other.is_https && host == other.host && port == other.port;
  }
  std::string origin() const { return (is_https ? "https://" : "http://") + authority; }
  std::string ToString() const { return origin() + path + (query.empty() ? "" : "?") + query; }

  // Whether the host is localhost, or a loopback, link-local or unspecified address. Such a request
  // must not use a proxy, where the address would mean another machine. Does no DNS lookup.
  bool IsLocal() const;
};

// Copies and frees a string that libcurl has allocated. Null gives an empty one.
std::string TakeCurlText(char* text);

// Checks --web.external-url, and removes its trailing slashes. Normalizes `route_prefix` to "" or
// the form "/a/b". The prefix defaults to the URL's path.
absl::Status NormalizeWebRoot(std::string& external_url, std::string& route_prefix);

}  // namespace millrace::http
