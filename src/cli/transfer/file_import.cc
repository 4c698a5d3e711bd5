#include "cli/transfer/file_import.h"

#include <iostream>
#include <random>

#include "base/text.h"
#include "cli/transfer/file_streams.h"
#include "cli/transfer/progress_bar.h"
#include "cli/transfer/server_reply.h"
#include "formats/format_table.h"

namespace millrace::cli {
namespace {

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

std::string RandomGroupName() {
  std::random_device random;
  return Cat(absl::Hex(random()), "-", absl::Hex(random()), "-", absl::Hex(random()));
}

void PrintImportProblems(std::string_view name, const ServerReply& reply) {
  for (const ServerReply::Refused& rejection : reply.rejections)
    std::cerr << (rejection.file.empty() ? name : rejection.file) << ": " << rejection.text << '\n';
  for (const std::string& warning : reply.warnings)
    std::cerr << name << ": warning: " << warning << '\n';
}

class FileImport {
 public:
  // The files are a group if `group` is not empty.
  FileImport(const ImportCommand& command, const http::HttpClient& client, std::string group,
             uint64_t total_bytes)
      : command_(command), client_(client), group_(std::move(group)), total_bytes_(total_bytes) {}

  ExitCode Import(const std::string& path) {
    const absl::StatusOr<ServerReply> reply = Upload(path);
    if (!reply.ok()) {
      std::cerr << path << ": " << reply.status().message() << '\n';
      return kExitFailed;
    }
    if (reply->error.empty() || reply->has_only_rejections) ++whole_files_;
    refused_ += reply->refused;
    PrintImportProblems(path, *reply);
    return Conclude(path, *reply);
  }

  ExitCode EndGroup() {
    constexpr std::string_view kName = "All files";
    const absl::StatusOr<ServerReply> reply = SendEnd();
    if (!reply.ok()) {
      if (whole_files_ > 0)
        std::cerr << "The files were not checked against each other: " << reply.status().message()
                  << '\n';
      return kExitFailed;
    }
    // Otherwise each file's report has said it all.
    if (reply->refused > refused_) PrintImportProblems(kName, *reply);
    return Conclude(kName, *reply);
  }

 private:
  absl::StatusOr<ServerReply> Post(const http::ClientRequest& request) const {
    MR_ASSIGN(const auto reply, client_.Send(request));
    MR_ASSIGN(const std::string body, reply->ReadBody());
    return ParseServerReply(reply->status, body);
  }

  absl::StatusOr<ServerReply> Upload(const std::string& path) {
    ProgressBar bar;
    const auto show = [&](size_t bytes) { bar.Show(sent_bytes_ += bytes, total_bytes_); };
    MR_ASSIGN(const std::unique_ptr<InputFile> file, InputFile::Open(path, show));
    std::string target = ImportTarget(command_, path);
    http::AddParameter(target, "group", group_);
    if (!group_.empty()) http::AddParameter(target, "file", path);
    return Post({.method = "POST", .target = target, .streamed_body = file.get()});
  }

  absl::StatusOr<ServerReply> SendEnd() const {
    std::string target = "/api/v1/import?end_group=true";
    http::AddParameter(target, "group", group_);
    if (command_.history.dry_run) http::AddParameter(target, "dry_run", "true");
    if (command_.allow_overwrites) http::AddParameter(target, "allow_overwrites", "true");
    MR_ASSIGN(ServerReply reply, Post({.method = "POST", .target = target}));
    if (!reply.error.empty() && !reply.has_only_rejections) return absl::UnknownError(reply.error);
    if (reply.files >= whole_files_) return reply;
    return absl::UnknownError(Cat("the server remembers only ", reply.files,
                                  " of them; it has restarted, or the import paused for too long"));
  }

  ExitCode Conclude(std::string_view name, const ServerReply& reply) const {
    if (!reply.error.empty() && !reply.has_only_rejections)
      std::cerr << name << ": stopped: " << reply.error << '\n';
    for (const std::string& series : reply.series) std::cout << name << ": has " << series << '\n';
    std::cout << name << ": " << reply.stored
              << (command_.history.dry_run ? " checked, " : " stored, ") << reply.refused
              << " refused" << (reply.repeated > 0 ? Cat(", ", reply.repeated, " repeated") : "")
              << (reply.skipped > 0 ? Cat(", ", reply.skipped, " without a time or a value") : "")
              << std::endl;
    if (reply.error.empty()) return kExitOk;
    return reply.has_only_rejections ? kExitSomeRefused : kExitFailed;
  }

  const ImportCommand& command_;
  const http::HttpClient& client_;
  const std::string group_;
  const uint64_t total_bytes_;
  uint64_t sent_bytes_ = 0;
  uint64_t whole_files_ = 0;  // Those that were read to their end.
  uint64_t refused_ = 0;
};

}  // namespace

ExitCode WorseExit(ExitCode a, ExitCode b) { return a == kExitFailed || b == kExitOk ? a : b; }

ExitCode ImportFiles(const ImportCommand& command, std::span<const std::string> paths,
                     uint64_t total_bytes) {
  // The server applies a file's rate, and is silent until it has worked off what was sent.
  http::ClientOptions patient = command.client;
  if (command.history.max_samples_per_second != 0) patient.timeout_ms = 365 * kDayMs;
  const absl::StatusOr<http::HttpClient> client = http::HttpClient::Create(patient);
  if (!client.ok()) return FailCommand("import", kExitUsage, client.status());
  const bool is_group = paths.size() > 1;
  FileImport files(command, *client, is_group ? RandomGroupName() : "", total_bytes);
  ExitCode worst = kExitOk;
  for (const std::string& path : paths) worst = WorseExit(worst, files.Import(path));
  return is_group ? WorseExit(worst, files.EndGroup()) : worst;
}

}  // namespace millrace::cli
