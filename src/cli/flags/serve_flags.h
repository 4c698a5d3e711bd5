#pragma once

#include "cli/flags/flags.h"
#include "server/serve.h"

namespace millrace::cli {

// Sets the defaults that follow the machine, too.
void AddServeFlags(CLI::App& command, server::ServeOptions& options);

}  // namespace millrace::cli
