#pragma once

// Streams of bytes for import and export. Each is for one thread at a time, and may block.

#include <span>
#include <string>
#include <string_view>

#include "base/status.h"

namespace millrace::inline base {

class ByteSource {
 public:
  virtual ~ByteSource() = default;

  // Reads up to out.size() bytes, which must be above zero, and returns how many it read. Returns
  // zero at the end of the stream, and an error if the stream was truncated.
  virtual absl::StatusOr<size_t> Read(std::span<char> out) = 0;

  // Fills all of `out`, or less at the end of the stream.
  absl::StatusOr<size_t> ReadFully(std::span<char> out) {
    size_t filled = 0;
    while (filled < out.size()) {
      MR_ASSIGN(const size_t size, Read(out.subspan(filled)));
      if (size == 0) break;
      filled += size;
    }
    return filled;
  }
};

class ByteSink {
 public:
  virtual ~ByteSink() = default;

  // May cost a system call, so pass tens of kilobytes at a time. Stop after an error.
  virtual absl::Status Write(std::string_view bytes) = 0;
};

// Reads from a string, which must outlive it.
class StringSource final : public ByteSource {
 public:
  explicit StringSource(std::string_view bytes) : rest_(bytes) {}

  absl::StatusOr<size_t> Read(std::span<char> out) override {
    const size_t size = rest_.copy(out.data(), out.size());
    rest_.remove_prefix(size);
    return size;
  }

 private:
  std::string_view rest_;
};

class StringSink final : public ByteSink {
 public:
  absl::Status Write(std::string_view bytes) override {
    bytes_ += bytes;
    return absl::OkStatus();
  }
  const std::string& bytes() const { return bytes_; }

 private:
  std::string bytes_;
};

}  // namespace millrace::inline base
