#pragma once

// The file of --objstore.config-file, which has the form of Thanos's. docs/object-storage.md lists
// its keys. It may hold secrets, so no error quotes it.

#include <string>
#include <string_view>

#include "objstore/bucket_config.h"

namespace millrace::config {

absl::StatusOr<objstore::BucketConfig> ParseObjstoreConfig(std::string_view yaml);
absl::StatusOr<objstore::BucketConfig> LoadObjstoreConfig(const std::string& path);

}  // namespace millrace::config
