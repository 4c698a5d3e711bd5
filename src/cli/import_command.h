#pragma once

#include <map>
#include <string>
#include <vector>

#include "cli/block_import.h"
#include "cli/exit_code.h"
#include "http/client.h"

namespace millrace {

struct ImportCommand {
  ClientOptions client;
  std::vector<std::string> paths;
  std::string format;                             // Empty: by extension, else by content.
  std::map<std::string, std::string> parameters;  // Of /api/v1/import. The server checks them.
  bool strict = false;
  BlockImportOptions blocks;
};

// Sends each file to the server, and goes on after one that fails. A folder stands for the files in
// it whose extension names a format, and for the Prometheus blocks in and below it.
ExitCode RunImport(const ImportCommand& command);

}  // namespace millrace
