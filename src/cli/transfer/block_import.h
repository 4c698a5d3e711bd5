#pragma once

#include <span>
#include <string>

#include "cli/exit_code.h"
#include "cli/transfer/frame_uploader.h"
#include "http/client/client.h"

namespace millrace {

// Sends the Prometheus blocks in and below `dirs` through `client`, which was made from `server`.
// Goes on after a block that fails, and from where an earlier run stopped.
ExitCode ImportBlocks(std::span<const std::string> dirs, const HistoryImportOptions& options,
                      const ClientOptions& server, HttpClient& client);

}  // namespace millrace
