#pragma once

#include "cli/flags/flags.h"
#include "server/serve.h"

namespace millrace {

// Sets the defaults that follow the machine, too.
void AddServeFlags(CLI::App& command, ServeOptions& options);

}  // namespace millrace
