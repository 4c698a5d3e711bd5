#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "cli/exit_code.h"
#include "formats/prom_block_framer.h"
#include "http/client.h"

namespace millrace {

struct BlockImportOptions {
  Relabeling relabeling;
  bool dry_run = false;
  uint64_t max_samples_per_second = 0;  // 0 has no limit.
  std::string resume_dir;               // Empty: the user's folder for state.

  friend bool operator==(const BlockImportOptions&, const BlockImportOptions&) = default;
};

// Sends the Prometheus blocks in and below `dirs` through `client`, which was made from `server`.
// Goes on after a block that fails, and from where an earlier run stopped.
ExitCode ImportBlocks(std::span<const std::string> dirs, const BlockImportOptions& options,
                      const ClientOptions& server, HttpClient& client);

}  // namespace millrace
