#pragma once

// Whole-file and whole-folder steps, built on the seam.

#include <cstdint>
#include <string>
#include <string_view>

#include "base/buffer.h"
#include "io/file_system.h"

namespace millrace::io {

std::string JoinPath(std::string_view dir, std::string_view name);

absl::StatusOr<std::string> ReadFile(FileSystem& fs, std::string_view path);

absl::Status RemoveIfPresent(FileSystem& fs, std::string_view path);

// The entries of a folder that may be missing, as in a copy that left out empty ones.
absl::StatusOr<std::vector<DirEntry>> ListIfPresent(FileSystem& fs, std::string_view dir);

// Makes `contents` the durable contents of dir/name, by way of "name.tmp". After an error or a
// crash the file is the old one or the new one.
absl::Status ReplaceFile(FileSystem& fs, std::string_view dir, std::string_view name,
                         std::string_view contents);

// Makes `dir` and its missing parents, durably.
absl::Status MakeDirs(FileSystem& fs, std::string_view dir);

// Removes a folder and all in it. A missing folder is no error.
absl::Status RemoveTree(FileSystem& fs, std::string_view dir);

// Every file that Millrace writes starts with four bytes of magic and a 32-bit format version.
struct FileFormat {
  static constexpr size_t kHeaderBytes = 8;

  std::string_view magic;
  uint32_t version;

  void PutHeader(ByteBuffer& out) const;
  // Returns DataLoss if `start` lacks the magic, and FailedPrecondition if its version is newer.
  absl::Status CheckHeader(std::string_view start, std::string_view path) const;
};

}  // namespace millrace::io
