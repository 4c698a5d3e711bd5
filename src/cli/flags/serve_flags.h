#pragma once

#include "cli/flags/flags.h"
#include "server/serve.h"

namespace millrace::cli {

// Also sets the defaults that depend on the machine.
void AddServeFlags(CLI::App& command, server::ServeOptions& options);

}  // namespace millrace::cli
