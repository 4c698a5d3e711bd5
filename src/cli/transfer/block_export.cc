#include "cli/transfer/block_export.h"

#include <iostream>

#include "base/text.h"
#include "formats/tsdb/prom_block_writer.h"

namespace millrace::cli {

absl::Status CheckBlockExport(const ExportCommand& command) {
  if (command.output == "-") return absl::InvalidArgumentError("blocks need a folder as --output");
  if (command.block_duration_ms % formats::kPromBlockUnitMs != 0) {
    return absl::InvalidArgumentError("--block-duration must be a multiple of 2h");
  }
  return absl::OkStatus();
}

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
  std::cerr << "Any exemplars and metadata were left out: blocks have no place for them.\n";
  return absl::OkStatus();
}

}  // namespace millrace::cli
