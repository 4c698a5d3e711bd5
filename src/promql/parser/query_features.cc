#include "promql/parser/query_features.h"

#include <utility>

namespace millrace::promql {

bool QueryFeatures::Enable(std::string_view name) {
  const std::pair<std::string_view, bool*> switches[] = {
      {"promql-experimental-functions", &experimental_functions},
      {"promql-extended-range-selectors", &extended_range_selectors},
      {"promql-binop-fill-modifiers", &fill_modifiers},
      {"promql-delayed-name-removal", &delayed_name_removal},
      {"promql-per-step-stats", &per_step_stats},
      {"use-start-timestamps", &start_timestamps},
      {"type-and-unit-labels", &type_and_unit_labels},
  };
  for (const auto& [known, enabled] : switches) {
    if (name == known) return *enabled = true;
  }
  return name == "promql-duration-expr";  // Always on.
}

}  // namespace millrace::promql
