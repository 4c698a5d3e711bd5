#pragma once

#include <string>
#include <vector>

#include "cli/exit_code.h"
#include "cli/transfer/frame_uploader.h"
#include "http/client/client.h"
#include "model/time.h"

namespace millrace::cli {

struct RemoteImportOptions {
  http::ClientOptions source = {.url = "",
                                .url_flag = "--from"};  // Without a URL, nothing is copied.
  std::vector<std::string> selectors;                   // Empty: every series.
  std::string start;
  std::string end;
  int64_t window_ms = 2 * kHourMs;
};

// Copies samples from a remote-read server through `client`, which was made from `server`. Goes on
// from where an earlier run stopped.
ExitCode ImportFromRemote(const RemoteImportOptions& remote, const HistoryImportOptions& options,
                          const http::ClientOptions& server, http::HttpClient& client);

}  // namespace millrace::cli
