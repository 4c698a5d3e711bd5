#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "formats/queries/grafana_variables.h"

namespace millrace::formats {

struct SavedQuery {
  std::string place;  // As in "Memory, B" for a panel's query, or a rule's name.
  std::string text;
  std::string obstacle;  // If set, why it cannot be asked. `text` still has its variables.
};

// Finds the queries for Prometheus in Grafana dashboards and in rule files, also where those are
// wrapped in a reply of Grafana's API or in objects of Kubernetes. Returns InvalidArgument for a
// text that is neither JSON nor YAML.
absl::StatusOr<std::vector<SavedQuery>> ReadSavedQueries(std::string_view text,
                                                         const VariableValues& variables,
                                                         QueryTimes times);

}  // namespace millrace::formats
