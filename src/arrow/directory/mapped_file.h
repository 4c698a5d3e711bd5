#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "arrow/directory/fault_guard.h"
#include "base/byte_stream.h"

namespace millrace::arrow {

// A file mapped for reading. The kernel can reclaim its pages at any time.
class MappedFile {
 public:
  // Another process may change the file at any moment. Reading bytes() stays safe, but the data is
  // valid only if CheckUnchanged() passes afterwards.
  static absl::StatusOr<std::unique_ptr<MappedFile>> Open(const std::string& path);
  // Copies `start`, and then `in` up to its end or a total of `limit` bytes, to an unlinked file in
  // `dir`. An empty `dir` means the system's temporary directory.
  static absl::StatusOr<std::unique_ptr<MappedFile>> Spool(std::string_view start, ByteSource& in,
                                                           uint64_t limit, std::string_view dir);

  // The file's size, and the seconds and nanoseconds of its modification time.
  using Version = std::array<int64_t, 3>;
  MappedFile(std::string_view path, std::string_view mapping, Version version)
      : path_(path), bytes_(mapping), version_(version) {}
  MappedFile(const MappedFile&) = delete;
  ~MappedFile();

  std::string_view bytes() const { return bytes_; }
  const std::string& path() const { return path_; }
  const Version& version() const { return version_; }
  // Returns DataLoss once a file from Open() has changed, at the cost of a system call. A file
  // from Spool() cannot change.
  absl::Status CheckUnchanged() const;
  // Takes the pages read so far out of the process's resident size. They stay readable.
  void DropPages() const;

 private:
  const std::string path_;
  const std::string_view bytes_;
  const Version version_;
  int descriptor_ = -1;
  std::optional<FaultGuard> guard_;
};

}  // namespace millrace::arrow
