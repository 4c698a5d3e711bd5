#pragma once

#include <concepts>
#include <string>
#include <string_view>

#include "api/json_text.h"
#include "base/text.h"

namespace millrace::api {

// Builds a JSON object, with its members in the order in which they are added.
class JsonObject {
 public:
  JsonObject& Text(std::string_view name, std::string_view text) {
    return Json(name, JsonString(text));
  }
  JsonObject& Number(std::string_view name, std::integral auto number) {
    return Json(name, Cat(number));
  }
  JsonObject& Bool(std::string_view name, bool value) { return Json(name, JsonBool(value)); }
  JsonObject& Object(std::string_view name, const JsonObject& object) {
    return Json(name, object.json());
  }
  // `value` is JSON already.
  JsonObject& Json(std::string_view name, std::string_view value) {
    members_ += Cat(members_.empty() ? "" : ",", JsonString(name), ":", value);
    return *this;
  }

  std::string json() const { return Cat("{", members_, "}"); }

 private:
  std::string members_;
};

}  // namespace millrace::api
