#pragma once

#include <string>
#include <string_view>

#include "base/status.h"

namespace millrace {

// An http or https URL, with the scheme and the host in lower case.
struct HttpUrl {
  bool is_https = false;
  std::string authority;  // The host and the port, as written.
  std::string host;       // An IPv6 address is without its brackets.
  std::string port;
  std::string path;  // Empty, or begins with a slash.
  std::string query;

  // Without a scheme it is http. A fragment is dropped. An error never shows a password.
  static absl::StatusOr<HttpUrl> Parse(std::string_view text);

  // Where a redirect from here to `location` leads.
  absl::StatusOr<HttpUrl> Follow(std::string_view location) const;

  bool HasOriginOf(const HttpUrl& other) const {
    return is_https == other.is_https && host == other.host && port == other.port;
  }
  std::string origin() const { return (is_https ? "https://" : "http://") + authority; }
};

// Checks --web.external-url, and removes the slashes at its end. Makes `route_prefix` empty or as
// in "/a/b"; by default it is the URL's path.
absl::Status NormalizeWebRoot(std::string& external_url, std::string& route_prefix);

}  // namespace millrace
