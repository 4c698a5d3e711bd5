#include "formats/tsdb/prom_files.h"

#include "base/crc32c.h"
#include "base/text.h"
#include "io/files.h"

namespace millrace::formats {

std::string PromSegmentPath(std::string_view block_dir, uint64_t segment) {
  return io::JoinPath(block_dir, Cat("chunks/", absl::Dec(segment + 1, absl::kZeroPad6)));
}

void PutChecked(ByteBuffer& out, std::string_view bytes) {
  out.append(bytes);
  PutBig32(out, Crc32c(bytes));
}

absl::StatusOr<FileWindow> FileWindow::Open(io::FileSystem& fs, std::string path) {
  MR_ASSIGN(std::unique_ptr<io::ReadableFile> file, fs.OpenForReading(path));
  return FileWindow(std::move(file), std::move(path));
}

absl::StatusOr<std::string_view> FileWindow::At(uint64_t offset, uint64_t size) {
  constexpr uint64_t kReadAheadBytes = 128 << 10;
  const uint64_t end = file_->size();
  if (offset > end || size > end - offset) return Damaged(offset, "the file ends too soon");
  if (offset < start_ || offset + size > start_ + bytes_.size()) {
    start_ = offset;
    bytes_.resize(std::min(std::max(size, kReadAheadBytes), end - offset));
    if (absl::Status read = file_->Read(offset, bytes_); !read.ok()) {
      bytes_.clear();
      return read;
    }
  }
  return bytes_.view().substr(offset - start_, size);
}

absl::StatusOr<std::string_view> FileWindow::Checked(uint64_t offset, uint64_t size) {
  if (size > file_->size()) return Damaged(offset, "the file ends too soon");
  MR_ASSIGN(const std::string_view bytes, At(offset, size + sizeof(uint32_t)));
  if (Crc32c(bytes.substr(0, size)) != LoadBig32(bytes.data() + size)) {
    return Damaged(offset, "the checksum does not match");
  }
  return bytes.substr(0, size);
}

absl::StatusOr<uint64_t> FileWindow::Varint(uint64_t& offset) {
  MR_ASSIGN(const std::string_view bytes,
            At(offset, std::min<uint64_t>(kMaxVarintBytes, size() - offset)));
  ByteReader in(bytes);
  const uint64_t value = in.Varint();
  if (!in.ok()) return Damaged(offset, "a length is broken");
  offset += bytes.size() - in.remaining();
  return value;
}

absl::Status FileWindow::CheckHeader(std::string_view header) {
  constexpr size_t kMagicBytes = 4;
  MR_ASSIGN(const std::string_view start, At(0, kMagicBytes + 1));
  if (!start.starts_with(header.substr(0, kMagicBytes))) return Damaged(0, "wrong magic number");
  if (start.back() == header[kMagicBytes]) return absl::OkStatus();
  return absl::FailedPreconditionError(Cat(path_, " has format version ",
                                           +static_cast<uint8_t>(start.back()),
                                           ", and Millrace reads version ", +header[kMagicBytes]));
}

absl::Status FileWindow::Damaged(uint64_t offset, std::string_view cause) const {
  return absl::DataLossError(Cat(path_, " is damaged at byte ", offset, ": ", cause));
}

absl::Status SpooledFile::Sync(io::FileSystem& fs) {
  MR_ASSIGN(const std::unique_ptr<io::WritableFile> file, Write(fs));
  return file->Sync();
}

absl::StatusOr<std::unique_ptr<io::WritableFile>> SpooledFile::Write(io::FileSystem& fs) {
  MR_ASSIGN(std::unique_ptr<io::WritableFile> file,
            std::exchange(exists_, true) ? fs.OpenForWriting(path_) : fs.Create(path_));
  const ByteBuffer bytes = std::move(pending_);
  MR_TRY(file->Write(std::exchange(written_, written_ + bytes.size()), bytes.view()));
  return file;
}

}  // namespace millrace::formats
