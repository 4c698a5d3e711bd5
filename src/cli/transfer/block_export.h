#pragma once

#include "cli/transfer/export_command.h"

namespace millrace::cli {

// The value of --format for Prometheus blocks, which only the command can write.
inline constexpr std::string_view kBlocksFormat = "blocks";

// Returns InvalidArgument if the command's flags do not suit blocks.
absl::Status CheckBlockExport(const ExportCommand& command);

// Writes blocks into the folder `command.output`, and says what they lack.
absl::Status ExportBlocks(const ExportCommand& command, http::HttpClient& client);

}  // namespace millrace::cli
