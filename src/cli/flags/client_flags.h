#pragma once

// The flags of the commands that talk to a running server.

#include "cli/backup/backup_commands.h"
#include "cli/compare/compare_command.h"
#include "cli/flags/flags.h"
#include "cli/query/query_command.h"
#include "cli/rules/rules_command.h"
#include "cli/transfer/export_command.h"
#include "cli/transfer/import_command.h"

namespace millrace::cli {

// Adds the flags for a client's credentials and TLS, and lets it read its environment variables.
// A `prefix` of "from." gives --from.username and MILLRACE_FROM_USERNAME, and so on.
void AddAccessFlags(FlagGroup flags, const std::string& prefix, http::ClientOptions& client);

void AddImportFlags(CLI::App& importing, ImportCommand& command);
void AddExportFlags(CLI::App& exporting, ExportCommand& command);
void AddCompareFlags(CLI::App& comparing, CompareCommand& command);
void AddBackupFlags(CLI::App& backing_up, BackupCommand& command);
void AddRestoreFlags(CLI::App& restoring, RestoreCommand& command);
void AddRulesCommandFlags(CLI::App& ruling, RulesCommand& command);
void AddQueryCommandFlags(CLI::App& querying, QueryCommand& command);

}  // namespace millrace::cli
