#pragma once

// The frame of a small file that is read and replaced whole: a header, the contents, and a CRC-32C
// of both.

#include <string>
#include <string_view>

#include "io/files.h"

namespace millrace::io {

// Atomic and durable.
absl::Status WriteSealed(FileSystem& fs, std::string_view dir, std::string_view name,
                         const FileFormat& format, std::string_view contents);

// Returns the contents; or NotFound, DataLoss, or FailedPrecondition for a newer format.
absl::StatusOr<std::string> ReadSealed(FileSystem& fs, std::string_view path,
                                       const FileFormat& format);

}  // namespace millrace::io
