#pragma once

// What the files of a Prometheus block share. Prometheus's tsdb/docs/format has the layouts.

#include <memory>
#include <string>
#include <string_view>

#include "base/bytes.h"
#include "base/status.h"
#include "io/file_system.h"
#include "model/time.h"

namespace millrace::formats {

// Each file starts with a magic number and a version.
inline constexpr std::string_view kPromIndexHeader{"\xba\xaa\xd7\x00\x02", 5};
inline constexpr std::string_view kPromSegmentHeader{"\x85\xbd\x40\xdd\x01\x00\x00\x00", 8};
inline constexpr std::string_view kPromTombstonesHeader = "\x01\x30\xba\x30\x01";

// A series' id is its offset in the index divided by this.
inline constexpr uint64_t kPromSeriesAlignment = 16;

// The index ends with the offsets of its sections, big-endian, and their checksum.
enum PromIndexSection {
  kSymbolsSection,
  kSeriesSection,
  kLabelIndexSection,
  kLabelTableSection,
  kPostingsSection,
  kPostingsTableSection,
  kPromIndexSections,
};

struct PromChunkRef {
  TimeRange range;
  uint64_t place;  // High 32 bits: the segment, from zero. Low 32 bits: the offset.
};

std::string PromSegmentPath(std::string_view block_dir, uint64_t segment);

inline void PutBig32(ByteBuffer& out, uint32_t value) { PutFixed(out, __builtin_bswap32(value)); }
inline uint32_t LoadBig32(const char* at) { return __builtin_bswap32(Load<uint32_t>(at)); }

// Appends `bytes` and their checksum.
void PutChecked(ByteBuffer& out, std::string_view bytes);

// Reads a file through one buffer, for callers that mostly move forward. Every offset and size is
// checked against the file, and a view is valid until the next call.
class FileWindow {
 public:
  static absl::StatusOr<FileWindow> Open(io::FileSystem& fs, std::string path);

  uint64_t size() const { return file_->size(); }

  absl::StatusOr<std::string_view> At(uint64_t offset, uint64_t size);

  // The `size` bytes at `offset`, verified against the checksum that follows them.
  absl::StatusOr<std::string_view> Checked(uint64_t offset, uint64_t size);

  // Reads a varint, and moves `offset` past it.
  absl::StatusOr<uint64_t> Varint(uint64_t& offset);

  // Returns FailedPrecondition if only the version differs from that in `header`.
  absl::Status CheckHeader(std::string_view header);

  // DataLoss that names the place.
  absl::Status Damaged(uint64_t offset, std::string_view cause) const;

 private:
  FileWindow(std::unique_ptr<io::ReadableFile> file, std::string path)
      : file_(std::move(file)), path_(std::move(path)) {}

  std::unique_ptr<io::ReadableFile> file_;
  std::string path_;
  ByteBuffer bytes_;
  uint64_t start_ = 0;
};

// A new file that is written from start to end. It is open only during a call, so there can be
// thousands.
class SpooledFile {
 public:
  explicit SpooledFile(std::string path) : path_(std::move(path)) {}

  const std::string& path() const { return path_; }
  uint64_t size() const { return written_ + pending_.size(); }

  // Append to it.
  ByteBuffer& pending() { return pending_; }

  // Writes what is pending, and frees its memory.
  absl::Status Flush(io::FileSystem& fs) { return Write(fs).status(); }
  absl::Status Sync(io::FileSystem& fs);

 private:
  absl::StatusOr<std::unique_ptr<io::WritableFile>> Write(io::FileSystem& fs);

  std::string path_;
  ByteBuffer pending_;
  uint64_t written_ = 0;
  bool exists_ = false;
};

}  // namespace millrace::formats
