#pragma once

#include <memory>
#include <string>

#include "objstore/bucket_config.h"

namespace millrace::objstore {

// See OpenBucket().
absl::StatusOr<std::unique_ptr<Bucket>> OpenS3Bucket(const S3Config& config,
                                                     const std::string& prefix,
                                                     const Variables& variables,
                                                     const Clock& clock);

}  // namespace millrace::objstore
