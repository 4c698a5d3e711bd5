#pragma once

#include <atomic>
#include <cstdint>
#include <string>

#include "base/mutex.h"
#include "io/file_system.h"

namespace millrace::db {

// Keeps enough disk space for the work that frees space, such as flushes and deletes. Writes are
// rejected while the free space is below a reserve. Other programs can fill the disk too, so a
// small reserve file holds enough space to save a manifest. Thread-safe.
class DiskGuard {
 public:
  struct Reading {
    io::DiskSpace space;
    uint64_t reserve_bytes = 0;
  };

  DiskGuard(io::FileSystem& fs, std::string dir, uint64_t reserve_bytes)
      : fs_(fs), dir_(std::move(dir)), reserve_bytes_(reserve_bytes) {}

  // Reads the free space again, and recreates the reserve file if there is room.
  void Refresh();

  // Never waits for the disk.
  Reading last_reading() const {
    const MutexLock lock(reading_mutex_);
    return reading_;
  }
  bool is_low() const { return low_; }
  // ResourceExhausted while the disk is low.
  absl::Status AdmitWrite() const;
  // The free space above the reserve, which compactions may use.
  uint64_t SpareBytes() const { return spare_bytes_; }

  // Removes the reserve file. Returns false if that freed nothing.
  bool FreeReserveFile();

 private:
  absl::Status MakeReserveFile(uint64_t bytes) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  io::FileSystem& fs_;
  const std::string dir_;
  const uint64_t reserve_bytes_;
  std::atomic<bool> low_ = false;
  std::atomic<uint64_t> spare_bytes_ = UINT64_MAX;

  mutable Mutex reading_mutex_;
  Reading reading_ ABSL_GUARDED_BY(reading_mutex_) = {};

  Mutex mutex_ ABSL_ACQUIRED_BEFORE(reading_mutex_);  // Held during I/O.
  bool has_reserve_file_ ABSL_GUARDED_BY(mutex_) = false;
};

// If `status` is that of a full disk, adds how to get space back at once.
absl::Status WithDiskFullHelp(const absl::Status& status);

}  // namespace millrace::db
