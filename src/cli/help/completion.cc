#include "cli/help/completion.h"

#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

namespace millrace::cli {
namespace {

// Picks the shell's way to complete the value of `flag`.
std::string Offer(const FlagSpec& flag, const std::string& choices, const char* directories,
                  const char* files, const char* nothing) {
  if (!flag.Choices().empty()) return choices;
  if (flag.kind == "DIR") return directories;
  return flag.kind == "FILE" || flag.kind == "PATH" ? files : nothing;
}

std::string ChoiceWords(const FlagSpec& flag) { return absl::StrJoin(flag.Choices(), " "); }

// Works in all three shells, except that fish also needs backslashes escaped.
std::string SingleQuoted(const std::string& text) {
  return Cat("'", absl::StrReplaceAll(text, {{"'", "'\\''"}}), "'");
}

std::string BashOffer(const FlagSpec& flag) {
  return Offer(flag, "words=" + SingleQuoted(ChoiceWords(flag)), "compopt -o dirnames",
               "compopt -o default", ":");
}

std::string BashCases(const CommandSpec& command) {
  std::string cases;
  std::string names = "--help";
  for (const FlagSpec& flag : command.flags) {
    for (const std::string& name : flag.names) {
      names += " " + name;
      if (flag.kind.empty()) continue;
      cases += Cat("    '", command.name, " ", name, " '*) ", BashOffer(flag), " ;;\n");
    }
  }
  const std::string all_flags = "words=" + SingleQuoted(names);
  std::string arguments = command.arguments.empty() ? all_flags : BashOffer(command.arguments[0]);
  if (command.arguments.size() > 1) arguments += "; " + BashOffer(command.arguments.back());
  return Cat(cases, "    '", command.name, " '*' -') ", all_flags, " ;;\n    '", command.name,
             " '*) ", arguments, " ;;\n");
}

std::string ZshOffer(const FlagSpec& flag) {
  return Offer(flag, Cat(":value:(", ChoiceWords(flag), ")"), ":directory:_files -/",
               ":file:_files", ":value: ");
}

std::string ZshCase(const CommandSpec& command) {
  std::vector<std::string> specs = {"--help"};
  for (const FlagSpec& flag : command.flags) {
    const std::string help =
        absl::StrReplaceAll(flag.help, {{"\\", "\\\\"}, {"[", "\\["}, {"]", "\\]"}});
    for (const std::string& name : flag.names) {
      const bool has_value = !flag.kind.empty();
      const char* joint = has_value && name.starts_with("--") ? "=" : "";
      specs.push_back(
          SingleQuoted(Cat("*", name, joint, "[", help, "]", has_value ? ZshOffer(flag) : "")));
    }
  }
  for (const FlagSpec& argument : command.arguments) {
    specs.push_back(
        SingleQuoted((&argument == &command.arguments.back() ? "*" : "") + ZshOffer(argument)));
  }
  return Cat("  ", command.name, ") _arguments \\\n    ", absl::StrJoin(specs, " \\\n    "),
             " ;;\n");
}

std::string FishOffer(const FlagSpec& flag) {
  return Offer(flag, " -a " + SingleQuoted(ChoiceWords(flag)),
               " -a '(__fish_complete_directories)'", " -F", "");
}

std::string FishHelp(const std::string& help) {
  return Cat(" -d ", SingleQuoted(absl::StrReplaceAll(help, {{"\\", "\\\\"}})), "\n");
}

}  // namespace

std::string BashCompletion(const CommandSpec& program) {
  std::string commands = "--help --version";
  std::string cases;
  for (const CommandSpec& command : program.commands) {
    commands += " " + command.name;
    cases += BashCases(command);
  }
  return Cat(R"sh(_millrace() {
  local word=${COMP_WORDS[COMP_CWORD]} flag=${COMP_WORDS[COMP_CWORD - 1]} words=
  # Bash splits --flag=value at the sign.
  if [[ $word == = ]]; then word=; elif [[ $flag == = ]]; then flag=${COMP_WORDS[COMP_CWORD - 2]}; fi
  local place="${COMP_WORDS[1]} $flag ${word:0:1}"
  ((COMP_CWORD > 1)) || place=
  case $place in
    '') words=')sh",
             commands, "' ;;\n", cases, R"sh(  esac
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
}
complete -F _millrace millrace
)sh");
}

std::string ZshCompletion(const CommandSpec& program) {
  std::string commands;
  std::string cases;
  for (const CommandSpec& command : program.commands) {
    commands += Cat("  ", SingleQuoted(command.name + ":" + command.help), "\n");
    cases += ZshCase(command);
  }
  return Cat("#compdef millrace\nlocal -a millrace_commands=(\n", commands, R"sh()
if ((CURRENT == 2)); then
  _describe command millrace_commands
  return
fi
shift words
((CURRENT--))
case $words[1] in
)sh",
             cases, "esac\n");
}

std::string FishCompletion(const CommandSpec& program) {
  std::string script = "complete -c millrace -f\n";
  for (const CommandSpec& command : program.commands) {
    script += Cat("complete -c millrace -n __fish_use_subcommand -a ", command.name,
                  FishHelp(command.help));
    const std::string within =
        Cat("complete -c millrace -n '__fish_seen_subcommand_from ", command.name, "'");
    for (const FlagSpec& argument : command.arguments) {
      if (!FishOffer(argument).empty()) script += within + FishOffer(argument) + "\n";
    }
    for (const FlagSpec& flag : command.flags) {
      script += within;
      for (const std::string& name : flag.names) {
        script += name.starts_with("--") ? " -l " + name.substr(2) : " -s " + name.substr(1);
      }
      // -f, for no files, may not stand beside -F.
      const std::string offer = FishOffer(flag);
      if (!flag.kind.empty()) script += Cat(" -r", offer == " -F" ? "" : " -f", offer);
      script += FishHelp(flag.help);
    }
  }
  return script;
}

}  // namespace millrace::cli
