#pragma once

#include <string>
#include <vector>

#include "backup/pruning.h"
#include "backup/transfer.h"

namespace millrace::backup {

struct BackupOptions {
  KeepPolicy keep;
  bool reads_back = false;  // --verify
  std::string take_over;    // --take-over
};

struct BackupReport {
  GenerationName name;
  uint64_t blocks = 0;
  uint64_t bytes = 0;
  uint64_t blocks_sent = 0;
  uint64_t bytes_sent = 0;
  // The generation is complete even if this is an error.
  absl::StatusOr<PruneReport> pruned;
  std::vector<std::string> warnings;
};

// Adds the snapshot in `dir` to the bucket as a new generation, and then prunes the older ones. It
// reads and sends only the blocks that the bucket lacks. After an error or a crash, the generations
// that were there are whole, and the next run goes on where this one stopped.
//
// It changes nothing, and returns FailedPrecondition, if the bucket holds other files, or if the
// store does not descend from the newest generation. A damaged block is DataLoss.
absl::StatusOr<BackupReport> BackUp(const Site& site, const std::string& dir,
                                    const BackupOptions& options, int64_t now_ms);

}  // namespace millrace::backup
