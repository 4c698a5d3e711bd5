#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/buffer.h"
#include "base/status.h"

namespace millrace::storage {

// Temporary bytes that may not fit in memory. Past the first MiB they go to an unnamed file.
class Spool {
 public:
  // An empty `dir` is the system's temporary directory.
  explicit Spool(std::string dir) : dir_(std::move(dir)) {}
  Spool(const Spool&) = delete;
  Spool& operator=(const Spool&) = delete;
  ~Spool();

  uint64_t size() const { return file_bytes_ + tail_.size(); }
  absl::Status Append(std::string_view bytes);
  // Replaces `out` with some of what one call of Append() added.
  absl::Status Read(uint64_t offset, size_t size, ByteBuffer& out) const;

 private:
  absl::Status WriteTail();
  absl::Status Error() const;

  std::string dir_;
  int file_ = -1;
  uint64_t file_bytes_ = 0;
  ByteBuffer tail_;
};

}  // namespace millrace::storage
