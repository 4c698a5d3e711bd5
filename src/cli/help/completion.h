#pragma once

// Scripts that make a shell complete commands, flags and their values.

#include <string>

#include "cli/help/command_spec.h"

namespace millrace::cli {

std::string BashCompletion(const CommandSpec& program);
std::string ZshCompletion(const CommandSpec& program);
std::string FishCompletion(const CommandSpec& program);

}  // namespace millrace::cli
