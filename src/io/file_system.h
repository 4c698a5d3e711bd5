#pragma once

// The only interface through which storage reaches the disk, so tests can replace it. Every error
// names the path. A full disk is ResourceExhausted, and a missing file is NotFound.

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"

namespace millrace::io {

inline constexpr size_t kDirectAlignment = 4096;

// Thread-safe. Stays readable after its name is removed.
class ReadableFile {
 public:
  virtual ~ReadableFile() = default;
  // As it was when the file was opened.
  virtual uint64_t size() const = 0;
  // Fills `out`, or returns DataLoss if the file ends first.
  virtual absl::Status Read(uint64_t offset, std::span<char> out) const = 0;
};

// For one thread at a time. Nothing written is durable before Sync().
class WritableFile {
 public:
  virtual ~WritableFile() = default;
  // On error, any part of `data` may be in the file.
  virtual absl::Status Write(uint64_t offset, std::string_view data) = 0;
  // Like Write(), but uses direct I/O where possible, which costs less CPU if a sync follows. The
  // offset, the size and the address of `data` must be multiples of kDirectAlignment.
  virtual absl::Status WriteDirect(uint64_t offset, std::string_view data) {
    return Write(offset, data);
  }
  // Extends the file with zeros to `size`, and allocates the disk space now.
  virtual absl::Status Allocate(uint64_t size) = 0;
  // After an error, what was written since the last good sync may be lost, though reads still show
  // it and a later sync succeeds.
  virtual absl::Status Sync() = 0;
};

// Held until it is destroyed or the process ends.
class FileLock {
 public:
  virtual ~FileLock() = default;
};

struct DirEntry {
  std::string name;
  bool is_dir = false;
  uint64_t size = 0;
};

struct DiskSpace {
  uint64_t total_bytes = 0;
  uint64_t free_bytes = 0;
};

// Thread-safe. A new, changed or removed name is durable only after SyncDir() on its parent.
class FileSystem {
 public:
  virtual ~FileSystem() = default;

  // Returns AlreadyExists rather than overwrite a file.
  virtual absl::StatusOr<std::unique_ptr<WritableFile>> Create(std::string_view path) = 0;
  // Opens an existing file, and keeps its contents.
  virtual absl::StatusOr<std::unique_ptr<WritableFile>> OpenForWriting(std::string_view path) = 0;
  virtual absl::StatusOr<std::unique_ptr<ReadableFile>> OpenForReading(std::string_view path) = 0;
  // Opens a file for direct I/O, which is faster for reading synced data once, in large pieces.
  // Reads that are not aligned as for WriteDirect() still use the page cache.
  virtual absl::StatusOr<std::unique_ptr<ReadableFile>> OpenForDirectReading(
      std::string_view path) {
    return OpenForReading(path);
  }

  // Atomic: after a crash, `to` is the old file or the new one. Also renames a directory.
  virtual absl::Status Rename(std::string_view from, std::string_view to) = 0;
  virtual absl::Status Link(std::string_view existing, std::string_view added) = 0;
  // Removes a file or an empty directory.
  virtual absl::Status Remove(std::string_view path) = 0;

  // The parent must exist. A directory that is there already is no error.
  virtual absl::Status MakeDir(std::string_view dir) = 0;
  // Sorted by name.
  virtual absl::StatusOr<std::vector<DirEntry>> List(std::string_view dir) = 0;
  virtual absl::Status SyncDir(std::string_view dir) = 0;

  // Locks the directory itself. Returns FailedPrecondition if someone else holds the lock.
  virtual absl::StatusOr<std::unique_ptr<FileLock>> Lock(std::string_view dir) = 0;
  virtual absl::StatusOr<DiskSpace> Space(std::string_view dir) = 0;
};

FileSystem& PosixFileSystem();

}  // namespace millrace::io
