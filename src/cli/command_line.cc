#include "cli/command_line.h"

#include <map>
#include <string>
#include <utility>

#include <absl/strings/str_join.h>
#include <CLI/CLI.hpp>

#include "base/log.h"
#include "cli/client_flags.h"
#include "cli/exit_code.h"
#include "cli/folder_commands.h"
#include "cli/machine.h"
#include "cli/serve_flags.h"

namespace millrace {
namespace {

// As /api/v1/status/flags shows them.
std::map<std::string, std::string> FlagValues(const CLI::App& command) {
  std::map<std::string, std::string> values;
  for (const CLI::Option* flag : command.get_options()) {
    if (flag == command.get_help_ptr()) continue;
    std::string& value = values[flag->get_single_name()];
    if (flag->get_expected_max() == 0) {
      value = flag->as<bool>() ? "true" : "false";
    } else {
      value = flag->empty() ? flag->get_default_str() : absl::StrJoin(flag->results(), ",");
    }
  }
  return values;
}

CLI::App& AddServeCommand(CLI::App& app, ServeOptions& options) {
  CLI::App& serve = *app.add_subcommand("serve", "Take remote write, and answer reads and queries");
  AddServeFlags(serve, options);
  return serve;
}

CLI::App& AddImportCommand(CLI::App& app, ImportCommand& command) {
  CLI::App& importing =
      *app.add_subcommand("import", "Send files or Prometheus blocks to a running server");
  importing.add_option("PATH", command.paths, "A file, a folder, or - for standard input")
      ->required();
  AddImportFlags(importing, command);
  return importing;
}

CLI::App& AddExportCommand(CLI::App& app, ExportCommand& command) {
  CLI::App& exporting = *app.add_subcommand("export", "Fetch samples from a running server");
  AddExportFlags(exporting, command);
  return exporting;
}

CLI::App& AddQueryCommand(CLI::App& app, QueryCommand& command) {
  CLI::App& querying = *app.add_subcommand("query", "Ask a running server a PromQL query");
  querying.add_option("EXPR", command.expression, "The query")->required();
  AddQueryCommandFlags(querying, command);
  return querying;
}

CLI::App& AddFolderCommand(CLI::App& app, const char* name, const char* help, std::string& dir) {
  CLI::App& command = *app.add_subcommand(name, help);
  command.add_option("DIR", dir, "A data folder or a snapshot that no server has open")
      ->required()
      ->check(CLI::ExistingDirectory.description(""));
  return command;
}

}  // namespace

int RunCommandLine(int argc, const char* const* argv) {
  CLI::App app("Millrace is a long-term store for Prometheus metrics.", "millrace");
  app.set_version_flag("--version", "millrace " MILLRACE_VERSION);
  app.get_formatter()->column_width(32);
  app.require_subcommand(1);

  ServeOptions serve_options;
  std::string dir;
  ImportCommand import_command;
  ExportCommand export_command;
  QueryCommand query_command;
  const CLI::App& serve = AddServeCommand(app, serve_options);
  const CLI::App& querying = AddQueryCommand(app, query_command);
  const CLI::App& importing = AddImportCommand(app, import_command);
  const CLI::App& exporting = AddExportCommand(app, export_command);
  const CLI::App& verify =
      AddFolderCommand(app, "verify", "Check every checksum; exit with 3 if one is wrong", dir);
  AddFolderCommand(app, "repair", "Make a damaged folder whole, and keep a copy of the damage",
                   dir);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? kExitOk : kExitUsage;
  }

  ConfigureLog(serve_options.log_level, serve_options.log_format);
  RaiseOpenFileLimit();
  serve_options.api.query_api.flags = FlagValues(serve);
  if (serve.parsed()) return RunServe(std::move(serve_options));
  if (querying.parsed()) return RunQuery(query_command);
  if (importing.parsed()) return RunImport(import_command);
  if (exporting.parsed()) return RunExport(export_command);
  return verify.parsed() ? RunVerify(dir) : RunRepair(dir);
}

}  // namespace millrace
