#include "api/openapi.h"

#include <map>

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>

#include "api/json_object.h"

namespace millrace::api {

std::string DescribeAsOpenApi(std::span<const http::Route> routes, std::string_view version) {
  constexpr std::string_view kRoot = "/api/v1/";
  std::map<std::string, JsonObject> items;
  for (const http::Route& route : routes) {
    if (!route.path.starts_with(kRoot)) continue;
    JsonObject operation;
    operation.Text("description",
                   Cat("Needs the ", http::NameOfPermission(route.needs), " permission."));
    if (route.path.find('*') != std::string::npos) {
      JsonObject name;
      name.Text("name", "name").Text("in", "path").Bool("required", true);
      name.Json("schema", JsonObject().Text("type", "string"));
      operation.Json("parameters", Cat("[", name.json(), "]"));
    }
    JsonObject& item =
        items[absl::StrReplaceAll(route.path.substr(kRoot.size() - 1), {{"*", "{name}"}})];
    for (const std::string_view method : route.methods)
      item.Json(absl::AsciiStrToLower(ToAbsl(method)), operation);
  }
  JsonObject paths;
  for (const auto& [path, item] : items) paths.Json(path, item);
  return JsonObject()
      .Text("openapi", "3.1.0")
      .Json("info", JsonObject().Text("title", "Millrace").Text("version", version))
      // The URL is relative to this document, so that it is correct behind any proxy.
      .Json("servers", Cat("[", JsonObject().Text("url", ".").json(), "]"))
      .Json("paths", paths)
      .json();
}

}  // namespace millrace::api
