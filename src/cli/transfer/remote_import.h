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

// Copies samples from a SourceStore through `client`, which was made from `server`:
//
//   millrace import --from=http://prometheus:9090 --match='{job="api"}'
//
// The time range is split into windows (see CopyWindows), which are copied oldest first. Each
// window is read with one request for each selector, relabeled, and uploaded as frames of chunks.
// If the source fails, the window is halved and tried again. A checkpoint records the end of the
// last complete window, so running the same command again resumes there. Sending a window twice is
// safe, because a sample overwrites its earlier copy.
ExitCode ImportFromRemote(const RemoteImportOptions& remote, const HistoryImportOptions& options,
                          const http::ClientOptions& server, http::HttpClient& client);

}  // namespace millrace::cli
