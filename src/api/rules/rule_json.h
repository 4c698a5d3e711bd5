#pragma once

#include "api/json_object.h"

namespace millrace::api {

inline JsonObject RuleLabelsJson(const Labels& labels) {
  JsonObject json;
  for (const auto& [name, value] : labels.view()) json.Text(name, value);
  return json;
}

}  // namespace millrace::api
