#pragma once

// Operations on whole files and directories, built on FileSystem.

#include <cstdint>
#include <string>
#include <string_view>

#include "base/buffer.h"
#include "io/file_system.h"

namespace millrace::io {

std::string JoinPath(std::string_view dir, std::string_view name);

absl::StatusOr<std::string> ReadFile(FileSystem& fs, std::string_view path);

absl::Status RemoveIfPresent(FileSystem& fs, std::string_view path);

// Lists a directory, and treats a missing one as empty. Some backup tools skip empty directories.
absl::StatusOr<std::vector<DirEntry>> ListIfPresent(FileSystem& fs, std::string_view dir);

// Atomically and durably replaces dir/name with `contents`, by renaming "name.tmp". After an error
// or a crash, the file is either the old one or the new one.
absl::Status ReplaceFile(FileSystem& fs, std::string_view dir, std::string_view name,
                         std::string_view contents);

// Makes `dir` and its missing parents, durably.
absl::Status MakeDirs(FileSystem& fs, std::string_view dir);

// Removes a directory and all in it. A missing directory is no error.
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
