#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <system_error>

#include "base/text.h"
#include "io/file_system.h"
#include "io/files.h"

namespace millrace::io {
namespace {

absl::Status ErrnoStatus(std::string_view action, std::string_view path, int error = errno) {
  const std::string message =
      Cat("cannot ", action, " ", path, ": ", std::generic_category().message(error));
  switch (error) {
    case ENOSPC:
    case EDQUOT:
      return absl::ResourceExhaustedError(message);
    case ENOENT:
      return absl::NotFoundError(message);
    case EEXIST:
      return absl::AlreadyExistsError(message);
    default:
      return absl::InternalError(message);
  }
}

template <typename Call>
auto RetryInterrupted(Call call) {
  auto result = call();
  while (result < 0 && errno == EINTR) result = call();
  return result;
}

// An open file. Closing it releases any flock() on it, so it also serves as the FileLock.
class Descriptor final : public FileLock {
 public:
  static absl::StatusOr<Descriptor> Open(std::string_view path, int flags) {
    std::string name(path);
    const int fd = RetryInterrupted([&] { return ::open(name.c_str(), flags | O_CLOEXEC, 0666); });
    if (fd < 0) return ErrnoStatus((flags & O_CREAT) != 0 ? "create" : "open", path);
    return Descriptor(fd, std::move(name));
  }

  Descriptor(Descriptor&& other) noexcept
      : fd_(std::exchange(other.fd_, -1)), path_(std::move(other.path_)) {}
  ~Descriptor() override {
    if (fd_ >= 0) ::close(fd_);
  }

  int fd() const { return fd_; }
  const std::string& path() const { return path_; }

  // Returns false if the file system refuses.
  bool SetDirect(bool direct) const { return ::fcntl(fd_, F_SETFL, direct ? O_DIRECT : 0) == 0; }

  absl::StatusOr<uint64_t> Size() const {
    struct stat info {};
    if (::fstat(fd_, &info) != 0) return ErrnoStatus("inspect", path_);
    return info.st_size;
  }

 private:
  Descriptor(int fd, std::string path) : fd_(fd), path_(std::move(path)) {}

  int fd_;
  std::string path_;
};

class PosixReadableFile final : public ReadableFile {
 public:
  PosixReadableFile(Descriptor file, uint64_t size) : file_(std::move(file)), size_(size) {}

  uint64_t size() const override { return size_; }

  absl::Status Read(uint64_t offset, std::span<char> out) const override {
    while (!out.empty()) {
      const auto read = [&] { return ::pread(file_.fd(), out.data(), out.size(), offset); };
      ssize_t count = RetryInterrupted(read);
      if (count < 0 && errno == EINVAL && file_.SetDirect(false)) count = RetryInterrupted(read);
      if (count < 0) return ErrnoStatus("read", file_.path());
      if (count == 0) return absl::DataLossError(Cat(file_.path(), " ends before byte ", offset));
      out = out.subspan(count);
      offset += count;
    }
    return absl::OkStatus();
  }

 private:
  Descriptor file_;
  uint64_t size_;
};

class PosixWritableFile final : public WritableFile {
 public:
  explicit PosixWritableFile(Descriptor file) : file_(std::move(file)) {}

  absl::Status Write(uint64_t offset, std::string_view data) override {
    SetDirect(false);
    return WriteAll(offset, data);
  }

  absl::Status WriteDirect(uint64_t offset, std::string_view data) override {
    if (!direct_is_refused_) SetDirect(true);
    return WriteAll(offset, data);
  }

  absl::Status Allocate(uint64_t size) override {
    MR_ASSIGN(const uint64_t present, file_.Size());
    if (size <= present) return absl::OkStatus();
    int error = EINTR;
    while (error == EINTR) error = ::posix_fallocate(file_.fd(), present, size - present);
    if (error == 0) return absl::OkStatus();
    // A failed allocation keeps the blocks that it got, which would leave the disk full.
    if (::ftruncate(file_.fd(), present) != 0) return ErrnoStatus("truncate", file_.path());
    return ErrnoStatus("allocate", file_.path(), error);
  }

  absl::Status Sync() override {
    return ::fdatasync(file_.fd()) == 0 ? absl::OkStatus() : ErrnoStatus("sync", file_.path());
  }

 private:
  void SetDirect(bool direct) {
    if (direct == is_direct_) return;
    if (file_.SetDirect(direct)) {
      is_direct_ = direct;
    } else {
      direct_is_refused_ = true;
    }
  }

  absl::Status WriteAll(uint64_t offset, std::string_view data) {
    while (!data.empty()) {
      const ssize_t count =
          RetryInterrupted([&] { return ::pwrite(file_.fd(), data.data(), data.size(), offset); });
      if (count >= 0) {
        data.remove_prefix(count);
        offset += count;
      } else if (errno == EINVAL && is_direct_ && !direct_is_refused_) {
        // Some file systems take the flag and then refuse the write, or want a coarser alignment.
        direct_is_refused_ = true;
        SetDirect(false);
      } else {
        return ErrnoStatus("write", file_.path());
      }
    }
    return absl::OkStatus();
  }

  Descriptor file_;
  bool is_direct_ = false;
  bool direct_is_refused_ = false;
};

class Posix final : public FileSystem {
 public:
  absl::StatusOr<std::unique_ptr<WritableFile>> Create(std::string_view path) override {
    MR_ASSIGN(Descriptor file, Descriptor::Open(path, O_RDWR | O_CREAT | O_EXCL));
    return std::make_unique<PosixWritableFile>(std::move(file));
  }

  absl::StatusOr<std::unique_ptr<WritableFile>> OpenForWriting(std::string_view path) override {
    MR_ASSIGN(Descriptor file, Descriptor::Open(path, O_RDWR));
    return std::make_unique<PosixWritableFile>(std::move(file));
  }

  absl::StatusOr<std::unique_ptr<ReadableFile>> OpenForReading(std::string_view path) override {
    return OpenReadable(path, /*direct=*/false);
  }

  absl::StatusOr<std::unique_ptr<ReadableFile>> OpenForDirectReading(
      std::string_view path) override {
    return OpenReadable(path, /*direct=*/true);
  }

  absl::Status Rename(std::string_view from, std::string_view to) override {
    return OnTwoPaths(::rename, "rename", from, to);
  }

  absl::Status Link(std::string_view existing, std::string_view added) override {
    return OnTwoPaths(::link, "link", existing, added);
  }

  absl::Status Remove(std::string_view path) override {
    const std::string name(path);
    return std::remove(name.c_str()) == 0 ? absl::OkStatus() : ErrnoStatus("remove", path);
  }

  absl::Status MakeDir(std::string_view dir) override {
    const std::string name(dir);
    if (::mkdir(name.c_str(), 0777) == 0) return absl::OkStatus();
    const int error = errno;
    struct stat info {};
    if (::stat(name.c_str(), &info) == 0 && S_ISDIR(info.st_mode)) return absl::OkStatus();
    return ErrnoStatus("create directory", dir, error);
  }

  absl::StatusOr<std::vector<DirEntry>> List(std::string_view dir) override {
    const std::string name(dir);
    const std::unique_ptr<DIR, int (*)(DIR*)> stream(::opendir(name.c_str()), ::closedir);
    if (stream == nullptr) return ErrnoStatus("list", dir);
    std::vector<DirEntry> entries;
    while (true) {
      errno = 0;
      const dirent* entry = ::readdir(stream.get());
      if (entry == nullptr) break;
      MR_TRY(AddEntry(::dirfd(stream.get()), dir, entry->d_name, entries));
    }
    if (errno != 0) return ErrnoStatus("list", dir);
    std::ranges::sort(entries, {}, &DirEntry::name);
    return entries;
  }

  absl::Status SyncDir(std::string_view dir) override {
    MR_ASSIGN(const Descriptor file, Descriptor::Open(dir, O_RDONLY | O_DIRECTORY));
    return ::fsync(file.fd()) == 0 ? absl::OkStatus() : ErrnoStatus("sync", dir);
  }

  absl::StatusOr<std::unique_ptr<FileLock>> Lock(std::string_view dir) override {
    MR_ASSIGN(Descriptor file, Descriptor::Open(dir, O_RDONLY | O_DIRECTORY));
    if (::flock(file.fd(), LOCK_EX | LOCK_NB) == 0) {
      return std::make_unique<Descriptor>(std::move(file));
    }
    if (errno != EWOULDBLOCK) return ErrnoStatus("lock", dir);
    return absl::FailedPreconditionError(Cat(dir, " is locked by another process"));
  }

  absl::StatusOr<DiskSpace> Space(std::string_view dir) override {
    const std::string name(dir);
    struct statvfs info {};
    if (::statvfs(name.c_str(), &info) != 0) return ErrnoStatus("measure the space of", dir);
    return DiskSpace{.total_bytes = info.f_blocks * info.f_frsize,
                     .free_bytes = info.f_bavail * info.f_frsize};
  }

 private:
  static absl::StatusOr<std::unique_ptr<ReadableFile>> OpenReadable(std::string_view path,
                                                                    bool direct) {
    MR_ASSIGN(Descriptor file, Descriptor::Open(path, O_RDONLY));
    MR_ASSIGN(const uint64_t size, file.Size());
    if (direct) file.SetDirect(true);
    return std::make_unique<PosixReadableFile>(std::move(file), size);
  }

  static absl::Status OnTwoPaths(int (*call)(const char*, const char*), std::string_view action,
                                 std::string_view from, std::string_view to) {
    const std::string from_name(from);
    const std::string to_name(to);
    if (call(from_name.c_str(), to_name.c_str()) == 0) return absl::OkStatus();
    const int error = errno;
    return ErrnoStatus(action, Cat(from, " to ", to), error);
  }

  // A symbolic link counts as a file, so that removing a tree does not remove the link's target.
  static absl::Status AddEntry(int dir_fd, std::string_view dir, const std::string& name,
                               std::vector<DirEntry>& entries) {
    if (name == "." || name == "..") return absl::OkStatus();
    struct stat info {};
    if (::fstatat(dir_fd, name.c_str(), &info, AT_SYMLINK_NOFOLLOW) != 0) {
      const int error = errno;
      if (error == ENOENT) return absl::OkStatus();  // Removed since it was listed.
      return ErrnoStatus("inspect", JoinPath(dir, name), error);
    }
    const bool is_dir = S_ISDIR(info.st_mode);
    entries.push_back({name, is_dir, is_dir ? 0 : static_cast<uint64_t>(info.st_size)});
    return absl::OkStatus();
  }
};

}  // namespace

FileSystem& PosixFileSystem() {
  static Posix instance;
  return instance;
}

}  // namespace millrace::io
