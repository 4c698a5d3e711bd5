#pragma once

#include <array>
#include <string>
#include <vector>

#include "cli/exit_code.h"
#include "formats/chunks/relabeling.h"
#include "formats/queries/grafana_variables.h"
#include "http/client/client.h"

namespace millrace::cli {

struct CompareCommand {
  std::array<http::ClientOptions, 2> stores = {
      {{.url = "", .url_flag = "the first URL"}, {.url = "", .url_flag = "the second URL"}}};
  int64_t timeout_ms = http::ClientOptions().timeout_ms;
  std::string start;
  std::string end;

  // For samples.
  std::vector<std::string> selectors;  // Empty: every series.
  formats::Relabeling relabeling;      // Of both stores.
  int64_t window_ms = 2 * kHourMs;
  uint64_t max_differences = 100;

  // For queries, which are compared instead if there are files.
  std::vector<std::string> files;
  formats::VariableValues variables;
  int64_t step_ms = 0;  // Zero: by the range.
  double tolerance = 1e-9;
};

// Compares the samples of two stores, or their answers to the queries in dashboards and rule files.
ExitCode RunCompare(const CompareCommand& command);

}  // namespace millrace::cli
