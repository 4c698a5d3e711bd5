#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "cli/transfer/import_command.h"

namespace millrace::cli {

// Uploads each file and prints its report, also after one that fails. Several files are a group,
// which the server checks against each other at the end. `total_bytes` is for the progress bar.
ExitCode ImportFiles(const ImportCommand& command, std::span<const std::string> paths,
                     uint64_t total_bytes);

// A failure outweighs a refusal.
ExitCode WorseExit(ExitCode a, ExitCode b);

}  // namespace millrace::cli
