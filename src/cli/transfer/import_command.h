#pragma once

#include <map>
#include <string>
#include <vector>

#include "cli/exit_code.h"
#include "cli/transfer/remote_import.h"
#include "http/client/client.h"

namespace millrace::cli {

struct ImportCommand {
  http::ClientOptions client;
  std::vector<std::string> paths;
  std::string format;                             // Empty: by extension, else by content.
  std::map<std::string, std::string> parameters;  // For /api/v1/import, which checks them.
  std::map<std::string, std::vector<std::string>> repeated_parameters;
  bool strict = false;
  bool allow_overwrites = false;
  RemoteImportOptions remote;
  HistoryImportOptions history;
};

// Sends each file to the server, and continues after one that fails. A directory expands to the
// files whose extension names a format, and to the Prometheus blocks in and below it. If `remote`
// has a source, there are no paths, and that server's samples are copied.
ExitCode RunImport(const ImportCommand& command);

}  // namespace millrace::cli
