#include "cli/transfer/file_streams.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <system_error>

#include "base/text.h"

namespace millrace::cli {
namespace {

absl::Status FileError(std::string_view action) {
  return absl::InternalError(Cat(action, ": ", std::generic_category().message(errno)));
}

}  // namespace

absl::StatusOr<std::unique_ptr<InputFile>> InputFile::Open(const std::string& path,
                                                           std::function<void(size_t)> on_read) {
  const int file = path == "-" ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return FileError("cannot open it");
  return std::make_unique<InputFile>(file, std::move(on_read));
}

InputFile::~InputFile() { close(file_); }

absl::StatusOr<size_t> InputFile::Read(std::span<char> out) {
  const ssize_t size = TEMP_FAILURE_RETRY(read(file_, out.data(), out.size()));
  if (size < 0) return FileError("cannot read it");
  on_read_(size);
  return size;
}

absl::StatusOr<std::unique_ptr<OutputFile>> OutputFile::Open(const std::string& path) {
  struct stat existing = {};
  const bool in_place = path == "-" || path == "/dev/stdout" ||
                        (stat(path.c_str(), &existing) == 0 && !S_ISREG(existing.st_mode));
  const std::string partial_path = in_place ? "" : Cat(path, ".", getpid(), ".partial");
  const int file = path == "-" ? dup(STDOUT_FILENO)
                   : in_place
                       ? open(path.c_str(), O_WRONLY | O_CLOEXEC)
                       : open(partial_path.c_str(), O_WRONLY | O_CLOEXEC | O_CREAT | O_EXCL, 0666);
  if (file < 0) return FileError(Cat("cannot write ", Quote(path)));
  return std::make_unique<OutputFile>(file, path, partial_path);
}

OutputFile::~OutputFile() {
  close(file_);
  if (!partial_path_.empty()) unlink(partial_path_.c_str());
}

absl::Status OutputFile::Write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t size = TEMP_FAILURE_RETRY(write(file_, bytes.data(), bytes.size()));
    if (size < 0) return WriteError();
    bytes.remove_prefix(size);
  }
  return absl::OkStatus();
}

absl::Status OutputFile::Commit() {
  if (partial_path_.empty()) return absl::OkStatus();
  if (fsync(file_) != 0 || std::rename(partial_path_.c_str(), path_.c_str()) != 0)
    return WriteError();
  partial_path_.clear();
  return absl::OkStatus();
}

absl::Status OutputFile::WriteError() const {
  return FileError(Cat("cannot write ", Quote(path_)));
}

}  // namespace millrace::cli
