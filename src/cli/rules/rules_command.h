#pragma once

#include <string>
#include <vector>

#include "cli/exit_code.h"
#include "http/client/client.h"
#include "promql/parser/parser.h"

namespace millrace::cli {

struct RulesCommand {
  std::string action;  // check, backfill or backtest
  std::vector<std::string> files;
  std::vector<std::string> features;  // For check.
  http::ClientOptions client;
  std::string start;
  std::string end;
  std::string tenant;
  bool is_whole_store = false;
  std::string resume_dir;
};

ExitCode RunRules(const RulesCommand& command);

// Ignores unknown names, as the server does.
promql::ParseOptions ParseOptionsWith(const std::vector<std::string>& features);

}  // namespace millrace::cli
