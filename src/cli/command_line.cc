#include "cli/command_line.h"

#include <csignal>
#include <iostream>
#include <map>
#include <string>
#include <utility>

#include <absl/strings/str_join.h>
#include <CLI/CLI.hpp>

#include "base/log.h"
#include "base/machine.h"
#include "cli/check_config.h"
#include "cli/data_dir_commands.h"
#include "cli/exit_code.h"
#include "cli/flags/client_flags.h"
#include "cli/flags/serve_flags.h"
#include "cli/help/completion.h"
#include "cli/help/manual.h"
#include "cli/help/suggestion.h"

namespace millrace::cli {
namespace {

// Returns the arguments in reverse, as CLI11 expects. CLI11 takes the argument after `--flag=` as
// the value, so `--query.replica-label=`, whose empty value is meaningful, is split into two
// arguments.
std::vector<std::string> ArgumentsToParse(int argc, const char* const* argv) {
  std::vector<std::string> arguments;
  for (int i = argc - 1; i > 0; --i) {
    if (std::string_view(argv[i]) == "--query.replica-label=") {
      arguments.insert(arguments.end(), {"", "--query.replica-label"});
    } else {
      arguments.emplace_back(argv[i]);
    }
  }
  return arguments;
}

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

CLI::App& AddCheckConfigCommand(CLI::App& app, CheckConfigCommand& command) {
  CLI::App& checking = *app.add_subcommand("check-config", "Check config files without a server");
  checking.add_option("FILE", command.config_files, "A file for --config.file")->type_name("FILE");
  FlagGroup flags(checking, "Files");
  flags.AddRepeated("--config.file", "FILE", command.flagged_files, "The same as FILE");
  flags.AddRepeated("--web.config.file", "FILE", command.web_config_files,
                    "A web config, with the files that it names");
  flags.AddList("--enable-feature", "NAME", command.features, "As for serve, for the rule files");
  return checking;
}

CLI::App& AddRulesCommand(CLI::App& app, RulesCommand& command) {
  CLI::App& ruling = *app.add_subcommand("rules", "Check, backfill or backtest rule files");
  ruling
      .add_option("ACTION", command.action,
                  "check needs no server; backfill gives recording rules a history; backtest shows "
                  "when alerts would have fired")
      ->type_name("check|backfill|backtest")
      ->required()
      ->check(CLI::IsMember({"check", "backfill", "backtest"}).description(""));
  ruling.add_option("FILE", command.files, "A rule file")->type_name("FILE")->required();
  AddRulesCommandFlags(ruling, command);
  return ruling;
}

CLI::App& AddCompareCommand(CLI::App& app, CompareCommand& command) {
  CLI::App& comparing = *app.add_subcommand(
      "compare", "Compare two stores' samples, or their answers; exit with 3 if they differ");
  comparing.add_option("FIRST", command.stores[0].url, "Millrace, Prometheus or VictoriaMetrics")
      ->type_name("URL")
      ->required();
  comparing.add_option("SECOND", command.stores[1].url, "Another")->type_name("URL")->required();
  comparing
      .add_option("FILE", command.files, "A Grafana dashboard or a rule file, to ask its queries")
      ->type_name("FILE");
  AddCompareFlags(comparing, command);
  return comparing;
}

CLI::App& AddBackupCommand(CLI::App& app, const char* name, const char* help, const char* argument,
                           BackupPlace& place) {
  CLI::App& command = *app.add_subcommand(name, help);
  command.add_option(argument, place.address, "A folder, or s3://BUCKET/PREFIX")->type_name("PATH");
  return command;
}

CLI::App& AddDataDirCommand(CLI::App& app, const char* name, const char* help,
                            DataDirCommand& options) {
  CLI::App& command = *app.add_subcommand(name, help);
  command.add_option("DIR", options.dir, "A data directory or a snapshot that no server has open")
      ->type_name("DIR")
      ->required()
      ->check(CLI::ExistingDirectory.description(""));
  command
      .add_option("--objstore.config-file", options.config_file,
                  "Also read the blocks that are only in this bucket")
      ->type_name("FILE");
  return command;
}

// What `manual` or `completion` prints.
using ReferenceWriter = std::string (*)(const CommandSpec&);

CLI::App& AddManualCommand(CLI::App& app, ReferenceWriter& writer) {
  CLI::App& manual = *app.add_subcommand("manual", "Print the reference of commands and flags");
  FlagGroup(manual, "Output")
      .AddChoice("--format", {{"man", ManualPage}, {"markdown", ManualAsMarkdown}}, writer,
                 "Read the first with: millrace manual | man -l -");
  return manual;
}

CLI::App& AddCompletionCommand(CLI::App& app, ReferenceWriter& writer) {
  static const std::map<std::string, ReferenceWriter> kShells = {
      {"bash", BashCompletion}, {"fish", FishCompletion}, {"zsh", ZshCompletion}};
  CLI::App& completion = *app.add_subcommand("completion", "Print a shell's completion script");
  completion
      .add_option_function<std::string>(
          "SHELL", [&](const std::string& shell) { writer = kShells.at(shell); },
          "bash, fish or zsh")
      ->type_name("bash|fish|zsh")
      ->required()
      ->check(CLI::IsMember(kShells).description(""));
  return completion;
}

// Reports an unknown flag or command first, because it is often why a required one seems to be
// missing.
int ReportParseError(const CLI::App& app, const CLI::ParseError& error) {
  if (error.get_exit_code() == 0) return app.exit(error);
  const std::vector<CLI::App*> given = app.get_subcommands();
  const std::string command = given.empty() ? "" : given[0]->get_name();
  const std::string unknown =
      ExplainUnknownWords(DescribeCommand(app), command, app.remaining(/*recurse=*/true));
  if (unknown.empty()) {
    app.exit(error);
  } else {
    std::cerr << unknown << "Run with --help for more information.\n";
  }
  return kExitUsage;
}

}  // namespace

int RunCommandLine(int argc, const char* const* argv) {
  // With SIGXFSZ ignored, a write past `ulimit -f` fails with an error, as on a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
  CLI::App app("Millrace is a long-term store for Prometheus metrics.", "millrace");
  app.set_version_flag("--version", "millrace " MILLRACE_VERSION);
  app.get_formatter()->column_width(32);
  app.require_subcommand(1);

  server::ServeOptions serve_options;
  DataDirCommand dir;
  ImportCommand import_command;
  ExportCommand export_command;
  QueryCommand query_command;
  CompareCommand compare_command;
  BackupCommand backup_command;
  RestoreCommand restore_command;
  CheckConfigCommand check_config_command;
  RulesCommand rules_command;
  CLI::App& serve =
      *app.add_subcommand("serve", "Take remote write and OTLP, and answer reads and queries");
  AddServeFlags(serve, serve_options);
  CLI::App& querying = *app.add_subcommand("query", "Ask a running server a PromQL query");
  querying.add_option("EXPR", query_command.expression, "The query")->required();
  AddQueryCommandFlags(querying, query_command);
  CLI::App& importing =
      *app.add_subcommand("import", "Send files, blocks or another server's samples to a server");
  importing
      .add_option("PATH", import_command.paths, "A file, a directory, or - for standard input")
      ->type_name("PATH");
  AddImportFlags(importing, import_command);
  CLI::App& exporting = *app.add_subcommand("export", "Fetch samples from a running server");
  AddExportFlags(exporting, export_command);
  const CLI::App& comparing = AddCompareCommand(app, compare_command);
  CLI::App& backing_up = AddBackupCommand(app, "backup", "Add a running server's data to a backup",
                                          "DEST", backup_command.place);
  AddBackupFlags(backing_up, backup_command);
  CLI::App& restoring =
      AddBackupCommand(app, "restore", "Make a data directory from a backup or a bucket", "SOURCE",
                       restore_command.place);
  AddRestoreFlags(restoring, restore_command);
  const CLI::App& ruling = AddRulesCommand(app, rules_command);
  const CLI::App& checking = AddCheckConfigCommand(app, check_config_command);
  const CLI::App& verify =
      AddDataDirCommand(app, "verify", "Check every checksum; exit with 3 if one is wrong", dir);
  AddDataDirCommand(app, "repair",
                    "Repair a damaged data directory, and keep a copy of the damaged files", dir);
  ReferenceWriter reference = ManualPage;
  const CLI::App& manual = AddManualCommand(app, reference);
  const CLI::App& completion = AddCompletionCommand(app, reference);
  try {
    app.parse(ArgumentsToParse(argc, argv));
  } catch (const CLI::ParseError& error) {
    return ReportParseError(app, error);
  }
  if (manual.parsed() || completion.parsed())
    return std::cout << reference(DescribeCommand(app)) << std::flush ? kExitOk : kExitFailed;

  ConfigureLog(serve_options.log_level, serve_options.log_format);
  RaiseOpenFileLimit();
  serve_options.api.query_api.flags = FlagValues(serve);
  if (serve.parsed())
    return server::RunServe(std::move(serve_options)).ok() ? kExitOk : kExitFailed;
  if (querying.parsed()) return RunQuery(query_command);
  if (importing.parsed()) return RunImport(import_command);
  if (exporting.parsed()) return RunExport(export_command);
  if (comparing.parsed()) return RunCompare(compare_command);
  if (backing_up.parsed()) return RunBackup(backup_command);
  if (restoring.parsed()) return RunRestore(restore_command);
  if (ruling.parsed()) return RunRules(rules_command);
  if (checking.parsed()) return RunCheckConfig(std::move(check_config_command));
  return verify.parsed() ? RunVerify(dir) : RunRepair(dir);
}

}  // namespace millrace::cli
