#pragma once

// For the commands that read blocks from start to end, with no server: verify, repair and backup.

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "io/file_system.h"
#include "objstore/bucket.h"

namespace millrace::db {

std::string BlockKey(std::string_view name);

// Whether the data directory has a bucket, where the blocks that it lacks are.
absl::StatusOr<bool> BelongsToBucket(io::FileSystem& fs, std::string_view dir);

// Sends no request yet. Reads in order take one for several megabytes, and fail as the bucket does.
// `bucket` must outlive the result.
std::unique_ptr<io::ReadableFile> OpenBlockObject(objstore::Bucket& bucket, std::string_view name,
                                                  uint64_t size,
                                                  const objstore::CallContext& context = {});

}  // namespace millrace::db
