#pragma once

#include <string>

#include "backup/back_up.h"
#include "cli/exit_code.h"
#include "http/client/client.h"

namespace millrace::cli {

// Where a backup is kept: one of the two.
struct BackupPlace {
  std::string address;
  std::string config_file;  // --objstore.config-file
};

struct BackupCommand {
  BackupPlace place;
  std::string dir = "data";      // --storage.tsdb.path
  std::string from_config_file;  // --from.objstore.config-file
  http::ClientOptions client;
  backup::BackupOptions options;
};

struct RestoreCommand {
  BackupPlace place;
  std::string dir;               // --storage.tsdb.path
  uint64_t generation = 0;       // --generation; 0 is the newest.
  std::string at;                // --at
  bool takes_unshipped = false;  // --unshipped
  bool lists = false;            // --list
  bool verifies = false;         // --verify-only
  bool skips_damaged = false;    // --skip-damaged
};

ExitCode RunBackup(const BackupCommand& command);
ExitCode RunRestore(const RestoreCommand& command);

}  // namespace millrace::cli
