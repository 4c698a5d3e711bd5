#pragma once

// The subcommands that work on a data directory with no server. They report on standard output.

#include <string>

#include "cli/exit_code.h"

namespace millrace::cli {

ExitCode RunVerify(const std::string& dir);
ExitCode RunRepair(const std::string& dir);

}  // namespace millrace::cli
