#include "arrow/directory/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <system_error>

#include <absl/cleanup/cleanup.h>

#include "base/buffer.h"
#include "base/text.h"
#include "io/files.h"

namespace millrace::arrow {
namespace {

absl::Status MappingError(std::string_view action, std::string_view path) {
  const int error = errno;
  const bool full = error == ENOSPC || error == EDQUOT;
  return {full ? absl::StatusCode::kResourceExhausted : absl::StatusCode::kInternal,
          Cat("cannot ", action, " ", path, ": ", std::generic_category().message(error))};
}

MappedFile::Version VersionOf(const struct stat& info) {
  return {info.st_size, info.st_mtim.tv_sec, info.st_mtim.tv_nsec};
}

absl::StatusOr<std::unique_ptr<MappedFile>> MapWholeFile(int descriptor, std::string_view path) {
  struct stat info = {};
  if (fstat(descriptor, &info) != 0) return MappingError("read", path);
  const size_t size = info.st_size;
  void* start = size == 0 ? nullptr : mmap(nullptr, size, PROT_READ, MAP_SHARED, descriptor, 0);
  if (start == MAP_FAILED) return MappingError("map", path);
  return std::make_unique<MappedFile>(path, std::string_view(static_cast<const char*>(start), size),
                                      VersionOf(info));
}

absl::Status WriteSpooled(int descriptor, std::string_view bytes, std::string_view path) {
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return MappingError("write", path);
    if (written > 0) bytes.remove_prefix(written);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::unique_ptr<MappedFile>> MappedFile::Open(const std::string& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return MappingError("open", path);
  absl::Cleanup closer = [descriptor] { close(descriptor); };
  MR_ASSIGN(std::unique_ptr<MappedFile> file, MapWholeFile(descriptor, path));
  std::move(closer).Cancel();
  file->descriptor_ = descriptor;
  file->guard_.emplace(file->bytes());
  return file;
}

absl::StatusOr<std::unique_ptr<MappedFile>> MappedFile::Spool(std::string_view start,
                                                              ByteSource& in, uint64_t limit,
                                                              std::string_view dir) {
  const char* const usual = std::getenv("TMPDIR");
  if (dir.empty()) dir = usual != nullptr ? usual : P_tmpdir;
  std::string path = io::JoinPath(dir, "arrow-upload-XXXXXX");
  const int descriptor = mkostemp(path.data(), O_CLOEXEC);
  if (descriptor < 0) return MappingError("create", path);
  const absl::Cleanup closer = [descriptor] { close(descriptor); };
  unlink(path.c_str());

  MR_TRY(WriteSpooled(descriptor, start, path));
  ByteBuffer piece;
  for (uint64_t left = limit - start.size(); left != 0; left -= piece.size()) {
    piece.resize(std::min<uint64_t>(left, 256 << 10));
    MR_ASSIGN(const size_t size, in.ReadFully(piece));
    MR_TRY(WriteSpooled(descriptor, piece.view().substr(0, size), path));
    if (size < piece.size()) break;
  }
  return MapWholeFile(descriptor, path);
}

MappedFile::~MappedFile() {
  guard_.reset();
  if (descriptor_ >= 0) close(descriptor_);
  if (!bytes_.empty()) munmap(const_cast<char*>(bytes_.data()), bytes_.size());
}

absl::Status MappedFile::CheckUnchanged() const {
  if (!guard_) return absl::OkStatus();
  struct stat info = {};
  if (!guard_->has_faulted() && fstat(descriptor_, &info) == 0 && VersionOf(info) == version_)
    return absl::OkStatus();
  return absl::DataLossError(
      Cat(path_, " has been rewritten, or cannot be read; restart the server to read it"));
}

void MappedFile::DropPages() const {
  if (!bytes_.empty()) madvise(const_cast<char*>(bytes_.data()), bytes_.size(), MADV_DONTNEED);
}

}  // namespace millrace::arrow
