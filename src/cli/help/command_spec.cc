#include "cli/help/command_spec.h"

#include <absl/strings/str_split.h>
#include <CLI/CLI.hpp>

namespace millrace::cli {
namespace {

FlagSpec DescribeFlag(const CLI::Option& option) {
  FlagSpec flag = {.help = option.get_description(), .heading = option.get_group()};
  for (const std::string& name : option.get_snames()) flag.names.push_back("-" + name);
  for (const std::string& name : option.get_lnames()) flag.names.push_back("--" + name);
  if (option.get_positional()) flag.names = {option.get_single_name()};
  if (option.get_expected_max() > 0) {
    flag.kind = option.get_type_name();
    flag.initial = option.get_default_str();
  }
  return flag;
}

}  // namespace

std::vector<std::string> FlagSpec::Choices() const {
  if (kind.find('|') == std::string::npos) return {};
  return absl::StrSplit(kind, '|');
}

CommandSpec DescribeCommand(const CLI::App& command) {
  CommandSpec spec = {.name = command.get_name(), .help = command.get_description()};
  for (const std::string& heading : command.get_groups()) {
    for (const CLI::Option* option : command.get_options()) {
      if (option->get_group() != heading || option == command.get_help_ptr()) continue;
      (option->get_positional() ? spec.arguments : spec.flags).push_back(DescribeFlag(*option));
    }
  }
  for (const CLI::App* inner : command.get_subcommands(nullptr)) {
    spec.commands.push_back(DescribeCommand(*inner));
  }
  return spec;
}

}  // namespace millrace::cli
