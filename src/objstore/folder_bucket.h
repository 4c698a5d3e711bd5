#pragma once

#include <memory>
#include <string>

#include "io/file_system.h"
#include "objstore/bucket.h"

namespace millrace::objstore {

// A bucket whose objects are the files below directory/prefix. The first put makes `directory`, but
// not its parent: a disk that is not mounted must be an error, and not a new, empty bucket. `fs`
// must outlive the result.
std::unique_ptr<Bucket> OpenFolderBucket(io::FileSystem& fs, const std::string& directory,
                                         const std::string& prefix = "");

}  // namespace millrace::objstore
