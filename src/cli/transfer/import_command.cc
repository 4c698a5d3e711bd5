#include "cli/transfer/import_command.h"

#include <algorithm>
#include <filesystem>
#include <iostream>
#include <optional>

#include "base/text.h"
#include "cli/transfer/block_import.h"
#include "cli/transfer/file_import.h"
#include "formats/format_table.h"
#include "formats/tsdb/prom_block_finder.h"
#include "io/files.h"

namespace millrace::cli {
namespace {

// The files and block directories that the command's paths expand to.
struct ImportInputs {
  std::vector<std::string> files;
  uint64_t file_bytes = 0;
  std::vector<std::string> block_dirs;
};

// Recurses into subdirectories, except beside blocks, where they belong to Prometheus.
absl::Status AddFiles(const std::string& dir, bool holds_blocks, ImportInputs& inputs) {
  MR_ASSIGN(const std::vector<io::DirEntry> entries, io::PosixFileSystem().List(dir));
  for (const io::DirEntry& entry : entries) {
    const std::string path = io::JoinPath(dir, entry.name);
    const formats::DataFormat* format = entry.is_dir ? nullptr : formats::FormatOfPath(entry.name);
    if (format != nullptr && holds_blocks && format->name == "text") {
      std::cerr << "millrace import: skipping " << Quote(path)
                << ": a text file beside blocks may not be data; name it to import it\n";
    } else if (format != nullptr) {
      inputs.files.push_back(path);
      inputs.file_bytes += entry.size;
    } else if (holds_blocks || entry.name.starts_with('.')) {
      continue;
    } else if (entry.is_dir) {
      MR_TRY(AddFiles(path, holds_blocks, inputs));
    } else {
      std::cerr << "millrace import: skipping " << Quote(path) << ": no format has its extension\n";
    }
  }
  return absl::OkStatus();
}

absl::Status AddDirectory(const std::string& dir, ImportInputs& inputs) {
  const formats::FoundPromBlocks found = formats::FindPromBlocks(io::PosixFileSystem(), {&dir, 1});
  const bool holds_blocks = !found.empty();
  if (holds_blocks) inputs.block_dirs.push_back(dir);
  const size_t files_before = inputs.files.size();
  MR_TRY(AddFiles(dir, holds_blocks, inputs));
  if (holds_blocks || inputs.files.size() > files_before) return absl::OkStatus();
  return absl::NotFoundError(Cat(Quote(dir), " holds nothing that can be imported"));
}

absl::StatusOr<ImportInputs> FindInputs(const std::vector<std::string>& paths) {
  ImportInputs inputs;
  for (const std::string& path : paths) {
    std::error_code error;
    const std::filesystem::file_status status = std::filesystem::status(path, error);
    if (error && path != "-") return absl::NotFoundError(Cat(Quote(path), ": ", error.message()));
    if (is_directory(status) && path != "-") {
      MR_TRY(AddDirectory(path, inputs));
      continue;
    }
    inputs.files.push_back(path);
    if (is_regular_file(status)) inputs.file_bytes += std::filesystem::file_size(path, error);
  }
  return inputs;
}

// Prints the advice for an import that has started and did not store everything.
ExitCode EndImport(const ImportCommand& command, ExitCode code) {
  if (code != kExitOk && code != kExitUsage && !command.history.dry_run)
    std::cerr << "millrace import: not all was stored. It is safe to run it again.\n";
  return code;
}

// Rejects flags that would have no effect, because they are probably a mistake.
absl::Status CheckImportFlags(const ImportCommand& command) {
  const RemoteImportOptions& remote = command.remote;
  const bool copies = !remote.source.url.empty();
  if (copies != command.paths.empty())
    return absl::InvalidArgumentError("give either a PATH or --from");
  if (!copies && (!remote.selectors.empty() || !remote.start.empty() || !remote.end.empty()))
    return absl::InvalidArgumentError("--match, --start and --end apply only to --from");
  const auto is_set = [](const auto& parameter) { return !parameter.second.empty(); };
  if (copies && (!command.format.empty() || command.strict || command.allow_overwrites ||
                 std::ranges::any_of(command.repeated_parameters, is_set) ||
                 std::ranges::any_of(command.parameters, is_set))) {
    return absl::InvalidArgumentError("some of these flags apply only to files, not to --from");
  }
  return formats::FindImportFormat(command.format).status();
}

ExitCode ImportPaths(const ImportCommand& command, http::HttpClient& client) {
  const absl::StatusOr<ImportInputs> inputs = FindInputs(command.paths);
  if (!inputs.ok()) return FailCommand("import", kExitFailed, inputs.status());
  if (inputs->block_dirs.empty() && !command.history.resume_dir.empty())
    return FailUsage("import", "--resume-dir applies only to blocks and --from");
  ExitCode of_blocks = kExitOk;
  std::optional<ExitCode> of_files;
  const auto import_files = [&] {
    of_files = ImportFiles(command, inputs->files, inputs->file_bytes);
  };
  if (!inputs->block_dirs.empty()) {
    of_blocks =
        ImportBlocks(inputs->block_dirs, command.history, command.client, client, import_files);
  }
  if (!of_files) import_files();
  return EndImport(command, WorseExit(of_blocks, of_files.value_or(kExitOk)));
}

}  // namespace

ExitCode RunImport(const ImportCommand& command) {
  absl::StatusOr<http::HttpClient> client = http::HttpClient::Create(command.client);
  if (!client.ok()) return FailCommand("import", kExitUsage, client.status());
  if (const absl::Status valid = CheckImportFlags(command); !valid.ok())
    return FailCommand("import", kExitUsage, valid);
  if (!command.paths.empty()) return ImportPaths(command, *client);
  return EndImport(command,
                   ImportFromRemote(command.remote, command.history, command.client, *client));
}

}  // namespace millrace::cli
