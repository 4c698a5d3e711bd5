#pragma once

#include <span>
#include <string>

#include <absl/functional/function_ref.h>

#include "cli/exit_code.h"
#include "cli/transfer/frame_uploader.h"
#include "http/client/client.h"

namespace millrace::cli {

// Sends the Prometheus blocks and logs in and below `dirs` through `client`, which was made from
// `server`. Continues after a block that fails, and resumes from the checkpoint of an earlier run.
// If it gets to sending, it calls `send_more` before it counts what the server holds.
ExitCode ImportBlocks(std::span<const std::string> dirs, const HistoryImportOptions& options,
                      const http::ClientOptions& server, http::HttpClient& client,
                      absl::FunctionRef<void()> send_more);

}  // namespace millrace::cli
