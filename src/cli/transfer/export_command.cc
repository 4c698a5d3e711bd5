#include "cli/transfer/export_command.h"

#include <filesystem>
#include <iostream>

#include "arrow/convert/export.h"
#include "arrow/convert/metric_files.h"
#include "base/buffer.h"
#include "base/text.h"
#include "cli/transfer/file_streams.h"
#include "cli/transfer/server_reply.h"
#include "formats/format_table.h"
#include "formats/tsdb/prom_block_writer.h"
#include "io/files.h"

namespace millrace::cli {
namespace {

// Asks the server for the command's selection in `format`. The reply's body is the data.
absl::StatusOr<std::unique_ptr<http::ClientReply>> StartExport(const ExportCommand& command,
                                                               std::string_view format,
                                                               http::HttpClient& client) {
  std::string target = "/api/v1/export";
  for (const std::string& selector : command.selectors)
    http::AddParameter(target, "match[]", selector);
  if (command.selectors.empty()) http::AddParameter(target, "match[]", R"({__name__!=""})");
  http::AddParameter(target, "start", command.start);
  http::AddParameter(target, "end", command.end);
  http::AddParameter(target, "format", format);
  if (command.lossy) http::AddParameter(target, "lossy", "true");
  if (command.dedup) http::AddParameter(target, "dedup", "true");
  for (const std::string& label : command.dropped_labels)
    http::AddParameter(target, "drop_label", label);
  MR_ASSIGN(std::unique_ptr<http::ClientReply> reply, client.Send({.target = target}));
  if (reply->status == 200) return reply;
  MR_ASSIGN(const std::string body, reply->ReadBody());
  return absl::UnknownError(ParseServerReply(reply->status, body).error);
}

// Writes Prometheus blocks into the directory `command.output`, and reports what they leave out.
absl::Status ExportBlocks(const ExportCommand& command, http::HttpClient& client) {
  formats::PromBlockWriter writer(
      io::PosixFileSystem(), SystemClock(), command.output,
      {.duration_ms = command.block_duration_ms,
       .start_times =
           command.keep_start_times ? remote::ChunkStarts::kKept : remote::ChunkStarts::kDropped});
  MR_ASSIGN(const auto reply, StartExport(command, "chunks", client));
  MR_TRY(Annotate(writer.AppendFrames(*reply), "no block was written"));
  MR_ASSIGN(const std::vector<formats::PromBlockMeta> blocks, writer.Finish());
  for (const formats::PromBlockMeta& block : blocks) {
    std::cout << block.ulid << ' ' << FormatTime(block.range.min) << " to "
              << FormatTime(block.range.max) << ": " << block.series << " series, " << block.samples
              << " samples\n";
  }
  if (blocks.empty()) {
    std::cerr << "No sample was selected, so no block was written.\n";
    return absl::OkStatus();
  }
  if (writer.dropped_start_times() > 0) {
    std::cerr << "Dropped " << writer.dropped_start_times()
              << " start timestamps; --start-timestamps keeps them.\n";
  }
  return absl::OkStatus();
}

bool WantsArrowDirectory(const ExportCommand& command) {
  std::error_code error;
  return (command.format.empty() || command.format == "arrow" || command.format == "arrow-file") &&
         (command.output.ends_with('/') ||
          (command.output != "-" && std::filesystem::is_directory(command.output, error)));
}

absl::Status ExportToArrowDirectory(const ExportCommand& command, http::HttpClient& client) {
  MR_ASSIGN(const auto reply, StartExport(command, "arrow", client));
  MR_TRY(io::MakeDirs(io::PosixFileSystem(), command.output));
  return arrow::SplitByMetric(*reply, command.output,
                              [&](const std::string& name, const storage::ExportJob& job) {
                                MR_ASSIGN(const std::unique_ptr<OutputFile> file,
                                          OutputFile::Open(io::JoinPath(command.output, name)));
                                MR_TRY(arrow::WriteArrowFile(job, *file));
                                return file->Commit();
                              });
}

absl::StatusOr<const formats::DataFormat*> ChooseExportFormat(const ExportCommand& command) {
  if (command.output.ends_with(".gz") || command.output.ends_with(".zst"))
    return absl::InvalidArgumentError("an export is not compressed; pipe it to gzip or zstd");
  if (!command.format.empty()) return formats::FindExportFormat(command.format);
  const formats::DataFormat* format = formats::FormatOfPath(command.output);
  if (format != nullptr && format->write != nullptr) return format;
  return absl::InvalidArgumentError("give --format, or an --output whose extension names a format");
}

absl::Status ExportToFile(const ExportCommand& command, const formats::DataFormat& format,
                          http::HttpClient& client) {
  constexpr size_t kPieceBytes = 256 << 10;
  MR_ASSIGN(const std::unique_ptr<OutputFile> file, OutputFile::Open(command.output));
  MR_ASSIGN(const auto reply, StartExport(command, format.name, client));
  ByteBuffer piece;
  while (true) {
    const absl::StatusOr<size_t> size = reply->ReadFully({piece.Room(kPieceBytes), kPieceBytes});
    MR_TRY(Annotate(size.status(), "the export is incomplete, and the server's log may say why"));
    if (*size == 0) return file->Commit();
    MR_TRY(file->Write({piece.data(), *size}));
  }
}

}  // namespace

ExitCode RunExport(const ExportCommand& command) {
  absl::StatusOr<http::HttpClient> client = http::HttpClient::Create(command.client);
  if (!client.ok()) return FailCommand("export", kExitUsage, client.status());
  absl::Status exported;
  bool has_metadata = false;
  if (command.format == "blocks") {
    if (command.output == "-") return FailUsage("export", "blocks need a directory as --output");
    if (command.block_duration_ms % formats::kPromBlockUnitMs != 0)
      return FailUsage("export", "--block-duration must be a multiple of 2h");
    exported = ExportBlocks(command, *client);
  } else if (WantsArrowDirectory(command)) {
    exported = ExportToArrowDirectory(command, *client);
  } else {
    const absl::StatusOr<const formats::DataFormat*> format = ChooseExportFormat(command);
    if (!format.ok()) return FailCommand("export", kExitUsage, format.status());
    has_metadata = (*format)->name == "openmetrics";
    exported = ExportToFile(command, **format, *client);
  }
  if (!exported.ok()) return FailCommand("export", kExitFailed, exported);
  std::cerr << "Any exemplars" << (has_metadata ? "" : " and metadata")
            << " were left out: only a backup holds everything.\n";
  return kExitOk;
}

}  // namespace millrace::cli
