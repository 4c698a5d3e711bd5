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
  std::map<std::string, std::string> parameters;  // Of /api/v1/import. The server checks them.
  bool strict = false;
  RemoteImportOptions remote;
  HistoryImportOptions history;
};

// Sends each file to the server, and goes on after one that fails. A folder stands for the files in
// it whose extension names a format, and for the Prometheus blocks in and below it. With a source
// in `remote` there are no paths, and that server's samples are copied.
ExitCode RunImport(const ImportCommand& command);

}  // namespace millrace::cli
