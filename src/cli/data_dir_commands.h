#pragma once

// The subcommands that work on a data directory with no server. They report on standard output.

#include <memory>
#include <string>

#include "cli/exit_code.h"
#include "objstore/bucket.h"

namespace millrace::cli {

struct DataDirCommand {
  std::string dir;
  std::string config_file;  // --objstore.config-file
};

ExitCode RunVerify(const DataDirCommand& command);
ExitCode RunRepair(const DataDirCommand& command);

// The bucket that a config file names, or null for an empty path.
absl::StatusOr<std::unique_ptr<objstore::Bucket>> OpenBucketIfNamed(const std::string& config_file);

}  // namespace millrace::cli
