#pragma once

// The command line as plain data: the one source of the manual, completion and suggestions.

#include <string>
#include <vector>

#include "cli/flags/flags.h"

namespace millrace::cli {

struct FlagSpec {
  // With their dashes, short ones first. A positional argument has one name.
  std::vector<std::string> names;
  std::string kind;  // Such as DIR or a|b|c; empty for a switch.
  std::string initial;
  std::string help;
  std::string heading;

  // The values that `kind` lists, if it does.
  std::vector<std::string> Choices() const;
};

struct CommandSpec {
  std::string name;
  std::string help;
  std::vector<FlagSpec> arguments;
  std::vector<FlagSpec> flags;  // Grouped by heading. Without --help.
  std::vector<CommandSpec> commands;
};

CommandSpec DescribeCommand(const CLI::App& command);

}  // namespace millrace::cli
