#include "http/server/route.h"

#include <algorithm>

#include "base/text.h"

namespace millrace::http {
namespace {

bool PathFits(std::string_view pattern, std::string_view path) {
  const size_t star = pattern.find('*');
  if (star == std::string_view::npos) return pattern == path;
  if (!path.starts_with(pattern.substr(0, star))) return false;
  const size_t end = std::min(path.find('/', star), path.size());
  return end > star && path.substr(end) == pattern.substr(star + 1);
}

}  // namespace

std::string_view NameOfPermission(Permission permission) {
  if (permission == Permission::kRead) return "read";
  return permission == Permission::kWrite ? "write" : "admin";
}

Response RefuseWriteMethod(std::string_view method) {
  Response rejection = Response::Text(
      405, method == "GET" ? "a write needs POST, and nothing was stored; a redirect turns POST "
                             "into GET, so give the client the URL that it is redirected to"
                           : "a write needs POST, and nothing was stored");
  rejection.AddHeader("Allow", "POST");
  return rejection;
}

std::variant<const Route*, Response> FindRoute(std::span<const Route> routes,
                                               std::string_view method, std::string_view path) {
  if (method == "HEAD") method = "GET";
  std::string allowed;
  for (const Route& route : routes) {
    if (!PathFits(route.path, path)) continue;
    for (const std::string_view offered : route.methods) {
      if (offered == method) return &route;
      allowed += Cat(allowed.empty() ? "" : ", ", offered == "GET" ? "GET, HEAD" : offered);
    }
  }
  if (allowed.empty()) return Response::Text(404, Cat("there is no route ", Quote(path)));
  Response rejection = Response::Text(405, Cat("this route takes ", allowed));
  rejection.AddHeader("Allow", allowed);
  return rejection;
}

}  // namespace millrace::http
