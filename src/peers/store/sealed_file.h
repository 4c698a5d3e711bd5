#pragma once

// The frame of this library's files: a header, the contents and a checksum.

#include <string>
#include <string_view>

#include "base/bytes.h"
#include "base/crc32c.h"
#include "base/text.h"
#include "io/files.h"

namespace millrace::peers {

// Atomic and durable.
inline absl::Status WriteSealed(io::FileSystem& fs, std::string_view dir, std::string_view name,
                                const io::FileFormat& format, std::string_view contents) {
  ByteBuffer file;
  format.PutHeader(file);
  file.append(contents);
  PutFixed(file, Crc32c(file.view()));
  return io::ReplaceFile(fs, dir, name, file.view());
}

inline absl::Status DamagedFileError(std::string_view path) {
  return absl::DataLossError(Cat(path, " is damaged"));
}

// Returns the contents; or NotFound, DataLoss, or FailedPrecondition for a newer format.
inline absl::StatusOr<std::string> ReadSealed(io::FileSystem& fs, std::string_view path,
                                              const io::FileFormat& format) {
  MR_ASSIGN(const std::string file, io::ReadFile(fs, path));
  constexpr size_t kHeader = io::FileFormat::kHeaderBytes;
  if (file.size() < kHeader + sizeof(uint32_t)) return DamagedFileError(path);
  const std::string_view covered(file.data(), file.size() - sizeof(uint32_t));
  if (Crc32c(covered) != Load<uint32_t>(file.data() + covered.size()))
    return DamagedFileError(path);
  MR_TRY(format.CheckHeader(file, path));
  return std::string(covered.substr(kHeader));
}

}  // namespace millrace::peers
