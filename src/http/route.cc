#include "http/route.h"

#include "base/text.h"

namespace millrace {
namespace {

bool PathFits(std::string_view pattern, std::string_view path) {
  if (!pattern.ends_with('*')) return pattern == path;
  pattern.remove_suffix(1);
  return path.size() > pattern.size() && path.starts_with(pattern) &&
         path.find('/', pattern.size()) == std::string_view::npos;
}

}  // namespace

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
  Response refusal = Response::Text(405, Cat("this route takes ", allowed));
  refusal.AddHeader("Allow", allowed);
  return refusal;
}

}  // namespace millrace
