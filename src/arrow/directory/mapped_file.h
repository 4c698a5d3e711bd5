#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "arrow/directory/fault_guard.h"
#include "base/byte_stream.h"

namespace millrace::arrow {

// A file's bytes, mapped for reading. They cost no memory that the kernel cannot take back.
class MappedFile {
 public:
  // Others may change this file at any moment. Reading bytes() stays safe, but what was read counts
  // only if IsUnchanged() afterwards.
  static absl::StatusOr<std::unique_ptr<MappedFile>> Open(const std::string& path);
  // Copies `start`, and then `in` up to its end or a total of `limit` bytes, to a nameless file in
  // `dir`, or in the system's temporary folder if that is empty.
  static absl::StatusOr<std::unique_ptr<MappedFile>> Spool(std::string_view start, ByteSource& in,
                                                           uint64_t limit, std::string_view dir);

  struct RulesEpoch {
    int64_t size;
    int64_t changed_seconds;
    int64_t changed_nanoseconds;

    friend bool operator==(const RulesEpoch&, const RulesEpoch&) = default;
  };

  MappedFile(std::string_view mapping, RulesEpoch stamp) : bytes_(mapping), stamp_(stamp) {}
  MappedFile(const MappedFile&) = delete;
  ~MappedFile();

  std::string_view bytes() const { return bytes_; }
  // For a file from Open(). Costs a system call.
  bool IsUnchanged() const;
  // Takes the pages read so far out of the process's resident size. They stay readable.
  void DropPages() const;

 private:
  const std::string_view bytes_;
  const RulesEpoch stamp_;
  int descriptor_ = -1;
  std::optional<FaultGuard> guard_;
};

}  // namespace millrace::arrow
