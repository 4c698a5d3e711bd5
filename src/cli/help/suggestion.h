#pragma once

#include <string>
#include <vector>

#include "cli/help/command_spec.h"

namespace millrace::cli {

// Returns a line for each word that the parser did not know, with what was probably meant.
// `command` is the subcommand that was given, or empty. A flag's value is never shown, because it
// may be a secret. The result is empty if `unknown` has neither a flag nor a misspelled command.
std::string ExplainUnknownWords(const CommandSpec& program, const std::string& command,
                                const std::vector<std::string>& unknown);

}  // namespace millrace::cli
