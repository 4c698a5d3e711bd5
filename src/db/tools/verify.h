#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <absl/functional/function_ref.h>

#include "io/file_system.h"
#include "model/time.h"
#include "objstore/bucket.h"

namespace millrace::db {

struct DamagedFile {
  std::string path;
  std::string cause;
  TimeRange range = TimeRange::Empty();  // Of the samples in the file; empty if unknown.
};

struct VerifyReport {
  std::string store_id;  // Empty if the directory has no identity yet, or a damaged one.
  uint64_t files = 0;
  uint64_t bytes = 0;
  std::vector<DamagedFile> damaged;
  uint64_t torn_tail_bytes = 0;   // Unsynced bytes at the WAL's end, as a crash leaves them.
  uint64_t unchecked_blocks = 0;  // They are only in the bucket, and none was given.
};

// Checks every checksum of a data directory that no server has open, and changes nothing. It
// reads the blocks that are only in the directory's bucket if `bucket` is given.
absl::StatusOr<VerifyReport> VerifyDataDir(
    io::FileSystem& fs, std::string_view dir,
    absl::FunctionRef<void(uint64_t done_bytes, uint64_t total_bytes)> progress,
    objstore::Bucket* bucket = nullptr);

}  // namespace millrace::db
