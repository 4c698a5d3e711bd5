#pragma once

#include <string>
#include <vector>

#include "cli/help/command_spec.h"

namespace millrace::cli {

// Lines that name the words which the parser did not know, with what was probably meant. `command`
// is the one that was given, or empty. A flag's value is never repeated, since it may be a secret.
// Empty if none of `unknown` is a flag or stands in the place of the command.
std::string ExplainUnknownWords(const CommandSpec& program, const std::string& command,
                                const std::vector<std::string>& unknown);

}  // namespace millrace::cli
