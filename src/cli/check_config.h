#pragma once

#include <string>
#include <vector>

#include "cli/exit_code.h"

namespace millrace::cli {

struct CheckConfigCommand {
  std::vector<std::string> config_files;
  std::vector<std::string> flagged_files;  // More config files, from --config.file.
  std::vector<std::string> web_config_files;
  std::vector<std::string> features;
};

// Reads each file as a server would, and prints a summary of it or its error.
ExitCode RunCheckConfig(CheckConfigCommand command);

}  // namespace millrace::cli
