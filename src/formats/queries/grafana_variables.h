#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "formats/queries/document.h"
#include "model/time.h"

namespace millrace::formats {

// By a variable's name. Several values are as if all of them were ticked.
using VariableValues = std::map<std::string, std::vector<std::string>, std::less<>>;

struct QueryTimes {
  TimeRange range;
  int64_t step_ms = 0;
};

// The variables of one dashboard, with Grafana's own, such as $__rate_interval.
class GrafanaVariables {
 public:
  // `declared` is the dashboard's list of them. `given` wins over the values that it saved.
  GrafanaVariables(const DocumentNode& declared, const VariableValues& given, QueryTimes times);

  // Replaces $name, ${name}, ${name:format} and [[name]]. As in Grafana, an unknown name stays,
  // such as the $1 of label_replace. Returns InvalidArgument for a variable that has no value.
  absl::StatusOr<std::string> Expand(std::string_view query) const;

 private:
  struct Variable {
    std::vector<std::string> values;
    bool is_pattern = false;  // It may have several values, so they make a regular expression.
    bool is_all = false;      // Its one value is a regular expression already.
  };

  void Declare(const DocumentNode& declared, const VariableValues& given, int64_t step_ms);

  std::map<std::string, Variable, std::less<>> variables_;
};

}  // namespace millrace::formats
