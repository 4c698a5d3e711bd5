#pragma once

// A test script in the format of Prometheus's promqltest.

#include <string>
#include <variant>
#include <vector>

#include "promql/engine/engine.h"
#include "series_notation.h"

namespace millrace {

struct ClearCommand {};

struct LoadCommand {
  int64_t step_ms = 0;
  bool derives_custom_buckets = false;
  std::vector<ScriptSeries> series;
};

// What is expected of the warnings, the infos or the error.
struct ExpectedTexts {
  bool none = false;
  std::vector<std::string> patterns;  // Each must match some text, and each text some pattern.
};

struct EvalCommand {
  size_t line = 0;
  std::string query;
  bool is_range = false;
  promql::QuerySteps steps;  // Of the expected values. An instant query runs at `end`.

  ExpectedTexts error;
  ExpectedTexts warnings;
  ExpectedTexts infos;
  bool is_ordered = false;
  promql::ValueType type = promql::ValueType::kVector;
  std::vector<ScriptSeries> series;
  std::string text;
};

using ScriptCommand = std::variant<ClearCommand, LoadCommand, EvalCommand>;

// Throws std::invalid_argument, with the line, for anything that it does not know.
std::vector<ScriptCommand> ReadScript(const std::string& text);

}  // namespace millrace
