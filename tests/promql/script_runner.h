#pragma once

#include <string>
#include <vector>

#include "script_store.h"

namespace millrace {

struct ScriptReport {
  size_t evaluations = 0;
  std::vector<std::string> failures;  // At most one for each evaluation.
};

// As in Prometheus, an instant query is run again as the middle step of a range query, and at other
// times with its selectors pinned by @. Throws if the script cannot be read or loaded.
ScriptReport RunScript(const std::string& text, StoredIn place,
                       const promql::QueryFeatures& features);

}  // namespace millrace
