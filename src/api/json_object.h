#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "api/json_text.h"
#include "base/text.h"

namespace millrace::api {

// Writes a JSON object, with its members in the order in which they are added. Every reply uses it,
// except for the series, labels and exemplars of a result, which go straight into the reply buffer.
//
//   JsonObject().Text("name", "up").Number("series", 3)  // {"name":"up","series":3}
class JsonObject {
 public:
  // Escapes `text` as Prometheus does.
  JsonObject& Text(std::string_view name, std::string_view text) {
    return Json(name, JsonString(text));
  }
  // Escapes `text` with Quote(), which leaves <, > and & readable. For the admin and import routes.
  JsonObject& Quoted(std::string_view name, std::string_view text) {
    return Json(name, Quote(text));
  }
  JsonObject& Number(std::string_view name, std::integral auto number) {
    return Json(name, Cat(number));
  }
  JsonObject& NumberOrNull(std::string_view name, std::optional<int64_t> number) {
    return number ? Number(name, *number) : Json(name, "null");
  }
  JsonObject& Bool(std::string_view name, bool value) {
    return Json(name, value ? "true" : "false");
  }
  // `value` is JSON already, such as another JsonObject or a JsonList().
  JsonObject& Json(std::string_view name, std::string_view value) {
    json_.pop_back();
    if (json_.size() > 1) json_ += ',';
    json_.append(JsonString(name)).append(":").append(value).append("}");
    return *this;
  }

  const std::string& json() const { return json_; }
  operator std::string_view() const { return json_; }  // NOLINT(google-explicit-constructor)
  // Without the closing brace, for a reply that streams more members.
  std::string_view unclosed() const { return {json_.data(), json_.size() - 1}; }

 private:
  std::string json_ = "{}";
};

}  // namespace millrace::api
