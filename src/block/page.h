#pragma once

// A block is a header, a row of checksummed pages, and a trailer that points to the last page.

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <absl/functional/function_ref.h>

#include "base/bytes.h"
#include "block/block_description.h"
#include "io/file_system.h"
#include "model/time.h"

namespace millrace::block {

// Where a page lies in the file, with its frame.
struct PageRef {
  uint64_t offset = 0;
  uint64_t size = 0;
};

// A page that holds the items `begin` to `end` - 1 of a sequence: labels, series, or bytes.
struct PageEntry {
  PageRef ref;
  uint64_t begin = 0;
  uint64_t end = 0;
  // For a series page, the time range of all its series. For a data page, that of its first chunk.
  TimeRange range = {0, 0};

  bool Holds(uint64_t item) const { return begin <= item && item < end; }
};

// Each entry begins where the one before it ends.
using PageTable = std::vector<PageEntry>;

void PutPageTable(std::span<const PageEntry> table, ByteBuffer& out);
PageTable ReadPageTable(ByteReader& in);

// Null if no page holds `item`.
const PageEntry* FindPage(std::span<const PageEntry> table, uint64_t item);

// How a page is compressed. A reader cannot tell.
struct Packing {
  enum Effort : uint8_t {
    kUsual,
    kNoise,     // For a page that shrinks only if long parts repeat.
    kThorough,  // About twice as slow, for a few percent.
  };

  // By its number in its sequence. A small block gains most, and no block pays over a few
  // milliseconds.
  static Packing OfPage(size_t number) { return {number < 4 ? kThorough : kUsual}; }

  Effort effort = kUsual;
  // Rising offsets at which other bytes become common, and so get a code of their own; or zeros.
  std::array<size_t, 2> cuts = {};
};

// A page that is compressed, if that pays, and lacks only its checksum.
struct PackedPage {
  static absl::StatusOr<PackedPage> Of(std::string_view contents, Packing packing = {});

  ByteBuffer frame;
};

// Appends pages to a new file.
class PageWriter {
 public:
  static absl::StatusOr<PageWriter> Create(io::FileSystem& fs, const std::string& path);

  absl::StatusOr<PageRef> Write(absl::StatusOr<PackedPage> page);
  // Appends the pages that `block` has from this file's size up to the offset `end`, unchecked.
  absl::Status CopyPages(const io::ReadableFile& block, uint64_t end);
  // Writes the last page and the trailer, syncs, and returns the size of the file.
  absl::StatusOr<uint64_t> Finish(std::string_view last_page);

 private:
  PageWriter(std::unique_ptr<io::WritableFile> file, std::string path)
      : file_(std::move(file)), path_(std::move(path)) {}

  absl::Status Append(std::string_view bytes);
  absl::Status WriteHeld();

  std::unique_ptr<io::WritableFile> file_;
  std::string path_;
  uint64_t size_ = 0;
  ByteBuffer held_;  // The last of those bytes, so that small pages share a system call.
};

// Thread-safe. Damage gives DataLoss with the path.
class PageReader {
 public:
  // Checks the header and the trailer.
  static absl::StatusOr<PageReader> Open(io::FileSystem& fs, const std::string& path);
  static absl::StatusOr<PageReader> Open(std::unique_ptr<io::ReadableFile> file,
                                         const std::string& path);
  // Reads only the trailer, whose checksum tells the header. It keeps no file: use ReadFrom().
  static absl::StatusOr<PageReader> OpenAtEnd(const io::ReadableFile& file,
                                              const std::string& path);

  uint32_t version() const { return version_; }
  uint64_t file_bytes() const;
  PageRef last_page() const { return last_page_; }
  absl::StatusOr<ByteBuffer> Read(PageRef page) const { return ReadFrom(*file_, page); }
  // `file` is any copy of the block.
  absl::StatusOr<ByteBuffer> ReadFrom(const io::ReadableFile& file, PageRef page) const;
  // Checks every page against its checksum. Over all calls, `progress` gets the size of the file.
  absl::Status Verify(absl::FunctionRef<void(uint64_t bytes)> progress) const;

  absl::Status Damaged(std::string_view what, uint64_t offset) const;

 private:
  PageReader(std::unique_ptr<io::ReadableFile> file, std::string path)
      : file_(std::move(file)), path_(std::move(path)) {}

  uint64_t pages_end() const { return last_page_.offset + last_page_.size; }
  // Returns the page with its frame, after verifying the checksum.
  absl::StatusOr<ByteBuffer> ReadFrame(const io::ReadableFile& file, PageRef page) const;

  std::unique_ptr<io::ReadableFile> file_;
  std::string path_;
  uint32_t version_ = 0;
  PageRef last_page_;
};

// Checks a block piece by piece. `piece` lies at `offset` in a file of `file_bytes`: at 0, or where
// the last call said. Returns where the next piece starts, and the least size that it must have.
// That size is 0 at the end of the file.
absl::StatusOr<PageRef> VerifyPiece(std::string_view piece, uint64_t offset, uint64_t file_bytes,
                                    const std::string& path);

}  // namespace millrace::block
