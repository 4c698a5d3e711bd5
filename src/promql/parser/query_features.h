#pragma once

#include <string_view>

namespace millrace::promql {

// The parts of PromQL that --enable-feature turns on.
struct QueryFeatures {
  bool experimental_functions = false;    // promql-experimental-functions
  bool extended_range_selectors = false;  // promql-extended-range-selectors
  bool fill_modifiers = false;            // promql-binop-fill-modifiers
  bool delayed_name_removal = false;      // promql-delayed-name-removal
  bool per_step_stats = false;            // promql-per-step-stats
  bool start_timestamps = false;          // use-start-timestamps
  bool type_and_unit_labels = false;      // type-and-unit-labels

  // Returns false if `name` is no feature of PromQL.
  bool Enable(std::string_view name);
};

}  // namespace millrace::promql
