#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "storage/byte_stream.h"

namespace millrace {

// A file's bytes, mapped for reading. They cost no memory that the kernel cannot take back. The
// file must not be changed in place while it is mapped.
class MappedFile {
 public:
  static absl::StatusOr<std::unique_ptr<MappedFile>> Open(const std::string& path);
  // Copies `start`, and then `in` up to its end or a total of `limit` bytes, to a nameless file in
  // `dir`, or in the system's temporary folder if that is empty.
  static absl::StatusOr<std::unique_ptr<MappedFile>> Spool(std::string_view start, ByteSource& in,
                                                           uint64_t limit, std::string_view dir);

  struct Stamp {
    uint64_t inode;
    int64_t changed_seconds;
    int64_t changed_nanoseconds;

    friend bool operator==(const Stamp&, const Stamp&) = default;
  };

  MappedFile(std::string_view mapping, Stamp stamp) : bytes_(mapping), stamp_(stamp) {}
  MappedFile(const MappedFile&) = delete;
  ~MappedFile();

  std::string_view bytes() const { return bytes_; }
  // Whether `path` is still this file, but with other contents. Then bytes() must not be read.
  bool WasRewritten(const std::string& path) const;
  // Takes the pages read so far out of the process's resident size. They stay readable.
  void DropPages() const;

 private:
  const std::string_view bytes_;
  const Stamp stamp_;
};

}  // namespace millrace
