#pragma once

#include <string>

#include "cli/exit_code.h"
#include "http/client/client.h"
#include "model/time.h"

namespace millrace::cli {

enum class QueryFormat { kAuto, kTable, kJson, kCsv };

struct QueryCommand {
  http::ClientOptions client;
  std::string expression;
  std::string time;
  std::string start;  // Set for a range query.
  std::string end;
  std::string step;
  QueryFormat format = QueryFormat::kAuto;
};

ExitCode RunQuery(const QueryCommand& command);

// Reads RFC 3339, Unix seconds or a duration ago. An empty text is `now`.
absl::StatusOr<Timestamp> ReadTimeFlag(std::string_view flag, std::string_view text, Timestamp now);

}  // namespace millrace::cli
