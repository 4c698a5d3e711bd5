#pragma once

// A head's image lets a start skip the WAL records that it holds. It is only a cache: it is never
// synced, and a start that cannot use it replays those records. See docs/formats/wal.md.

#include <atomic>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "base/array_image.h"
#include "base/mutex.h"
#include "db/write/logged_head.h"
#include "io/file_system.h"

namespace millrace::db {

// A head between two records. `logged.end` is durable.
struct CapturedHead {
  LoggedHead logged;
  ImageCapture image;  // Borrows from `logged.head`.
};

// The images in a WAL's directory, at most one for each head. Thread-safe.
class HeadImages {
 public:
  // Removes the files that do not belong to the WAL, which ends at `wal_end`.
  static absl::StatusOr<std::unique_ptr<HeadImages>> Open(io::FileSystem& fs, std::string wal_dir,
                                                          std::string store_id,
                                                          wal::WalPosition wal_end);
  HeadImages(io::FileSystem& fs, std::string wal_dir, std::string store_id)
      : fs_(fs), dir_(std::move(wal_dir)), store_id_(std::move(store_id)) {}

  // Returns nothing if the head has no image, or one that is damaged, made by other code, or larger
  // than `max_bytes`. Such an image is removed, since the head may go on differently without it.
  absl::StatusOr<std::optional<LoggedHead>> Load(Generation generation, uint64_t max_bytes);
  // Replaces the head's image.
  absl::Status Save(const CapturedHead& captured);
  // Durably removes the images of earlier heads, and saves no more of them.
  absl::Status RemoveBefore(Generation generation);

  uint64_t disk_bytes() const { return disk_bytes_; }

 private:
  struct File {
    std::string name;
    uint64_t bytes = 0;
  };

  absl::StatusOr<uint64_t> Write(const CapturedHead& captured, const std::string& path) const;
  absl::StatusOr<LoggedHead> Read(Generation generation, const std::string& path) const;
  absl::Status Remove(Generation generation) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  io::FileSystem& fs_;
  const std::string dir_;
  const std::string store_id_;
  std::atomic<Generation> first_wanted_ = 0;
  std::atomic<uint64_t> disk_bytes_ = 0;

  Mutex mutex_;  // Held during I/O.
  std::map<Generation, File> files_ ABSL_GUARDED_BY(mutex_);
  // A partial file may be left, or a removal may not be durable.
  bool needs_cleaning_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace millrace::db
