#pragma once

// Moves blocks between a folder and a backup's bucket, several at a time.

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include <absl/functional/function_ref.h>

#include "backup/generation.h"
#include "base/executor.h"
#include "io/file_system.h"
#include "objstore/bucket.h"

namespace millrace::backup {

// What a backup or a restore works with.
struct Site {
  io::FileSystem& fs;
  objstore::Bucket& bucket;
  Executor& workers;
  objstore::CallContext context;
  // Gets the progress of each step, such as "Uploading", from one thread at a time.
  std::function<void(std::string_view step, uint64_t done_bytes, uint64_t total_bytes)> progress =
      [](std::string_view, uint64_t, uint64_t) {};
  objstore::Bucket* origin =
      nullptr;  // The store's own bucket, with the blocks that a folder lacks.
};

// What to do about a block that is missing from the bucket, or damaged there.
enum class OnDamage : uint8_t { kFail, kSkip };

struct Downloaded {
  uint64_t bytes = 0;
  uint64_t skipped_blocks = 0;
};

// Each of these stops at the first error.

// Verifies the pages of the blocks of the data directory `dir`, and sets their checksums.
absl::Status VerifyAndSum(const Site& site, const std::string& dir, BlockSums& blocks);
absl::Status Upload(const Site& site, const std::string& dir, const BlockSums& blocks);
// Each block is checked, synced, and only then gets its name. One that is there already, and right,
// is kept.
absl::StatusOr<Downloaded> Download(const Site& site, const std::string& dir,
                                    const BlockSums& blocks, OnDamage on_damage);
// Reads the blocks from the bucket, and returns those that are missing or damaged.
absl::StatusOr<BlockSums> FindDamaged(const Site& site, const BlockSums& blocks);

}  // namespace millrace::backup
