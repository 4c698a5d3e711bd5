#pragma once

#include <string>

#include "cli/exit_code.h"
#include "http/client/client.h"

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

}  // namespace millrace::cli
