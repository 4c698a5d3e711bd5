#include "cli/transfer/import_command.h"

#include <algorithm>
#include <filesystem>
#include <iostream>

#include "base/text.h"
#include "cli/transfer/block_import.h"
#include "cli/transfer/file_streams.h"
#include "cli/transfer/progress_bar.h"
#include "cli/transfer/server_reply.h"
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

std::string ImportTarget(const ImportCommand& command, const std::string& path) {
  std::string target = "/api/v1/import";
  const formats::DataFormat* by_extension = formats::FormatOfPath(path);
  const bool is_named = !command.format.empty() || by_extension == nullptr;
  http::AddParameter(target, "format", is_named ? command.format : by_extension->name);
  for (const auto& [name, value] : command.parameters) http::AddParameter(target, name, value);
  for (const auto& [name, values] : command.repeated_parameters) {
    for (const std::string& value : values) http::AddParameter(target, name, value);
  }
  const HistoryImportOptions& history = command.history;
  for (const auto& [name, value] : history.relabeling.added)
    http::AddParameter(target, "add_label", Cat(name, "=", value));
  for (const std::string& name : history.relabeling.dropped)
    http::AddParameter(target, "drop_label", name);
  if (history.max_samples_per_second != 0)
    http::AddParameter(target, "max_samples_per_second", Cat(history.max_samples_per_second));
  if (history.join_series) http::AddParameter(target, "join_series", "true");
  if (history.dry_run) http::AddParameter(target, "dry_run", "true");
  if (command.allow_overwrites) http::AddParameter(target, "allow_overwrites", "true");
  if (command.strict) http::AddParameter(target, "strict", "true");
  return target;
}

// Adds the bytes that it reads to `sent_bytes`, for a progress bar over all the files.
absl::StatusOr<ServerReply> UploadFile(const ImportCommand& command, const std::string& path,
                                       http::HttpClient& client, uint64_t& sent_bytes,
                                       uint64_t total_bytes) {
  ProgressBar bar;
  const auto show = [&](size_t bytes) { bar.Show(sent_bytes += bytes, total_bytes); };
  MR_ASSIGN(const std::unique_ptr<InputFile> file, InputFile::Open(path, show));
  const std::string target = ImportTarget(command, path);
  MR_ASSIGN(const auto reply,
            client.Send({.method = "POST", .target = target, .streamed_body = file.get()}));
  MR_ASSIGN(const std::string body, reply->ReadBody());
  return ParseServerReply(reply->status, body);
}

ExitCode ReportUpload(const std::string& path, const absl::StatusOr<ServerReply>& reply,
                      bool dry_run) {
  if (!reply.ok()) {
    std::cerr << path << ": " << reply.status().message() << '\n';
    return kExitFailed;
  }
  for (const ServerReply::Refused& rejection : reply->rejections)
    std::cerr << path << ": " << rejection.text << '\n';
  for (const std::string& warning : reply->warnings)
    std::cerr << path << ": warning: " << warning << '\n';
  if (!reply->error.empty() && !reply->has_only_rejections)
    std::cerr << path << ": stopped: " << reply->error << '\n';
  for (const std::string& series : reply->series) std::cout << path << ": has " << series << '\n';
  std::cout << path << ": " << reply->stored << (dry_run ? " checked, " : " stored, ")
            << reply->refused << " refused"
            << (reply->repeated > 0 ? Cat(", ", reply->repeated, " repeated") : "")
            << (reply->skipped > 0 ? Cat(", ", reply->skipped, " without a time or a value") : "")
            << std::endl;
  if (reply->error.empty()) return kExitOk;
  return reply->has_only_rejections ? kExitSomeRefused : kExitFailed;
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
  ExitCode worst = kExitOk;
  if (!inputs->block_dirs.empty())
    worst = ImportBlocks(inputs->block_dirs, command.history, command.client, client);
  // The server applies a file's rate, and is silent until it has worked off what was sent.
  http::ClientOptions patient = command.client;
  if (command.history.max_samples_per_second != 0) patient.timeout_ms = 365 * kDayMs;
  absl::StatusOr<http::HttpClient> uploader = http::HttpClient::Create(patient);
  if (!uploader.ok()) return FailCommand("import", kExitUsage, uploader.status());
  uint64_t sent_bytes = 0;
  for (const std::string& path : inputs->files) {
    const ExitCode code =
        ReportUpload(path, UploadFile(command, path, *uploader, sent_bytes, inputs->file_bytes),
                     command.history.dry_run);
    if (worst != kExitFailed && code != kExitOk) worst = code;
  }
  return EndImport(command, worst);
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
