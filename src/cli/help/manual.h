#pragma once

// The reference of commands and flags.

#include <string>

#include "cli/help/command_spec.h"

namespace millrace::cli {

// millrace(1), in roff.
std::string ManualPage(const CommandSpec& program);

// docs/flags.md.
std::string ManualAsMarkdown(const CommandSpec& program);

}  // namespace millrace::cli
