#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include <absl/container/flat_hash_map.h>

#include "base/mutex.h"
#include "io/file_system.h"

namespace millrace::block {

// Keeps the files of the blocks that were read last open. Any other is opened again when it is
// read, so a file must stay on the disk as long as its block is in use. At most `max_files` are
// open, and one more for each thread that is reading. Thread-safe.
class OpenFiles {
 public:
  explicit OpenFiles(size_t max_files) : max_files_(max_files) {}

  // The result holds no descriptor of its own. `fs` and this object must outlive its reads.
  absl::StatusOr<std::unique_ptr<io::ReadableFile>> Open(uint64_t block, io::FileSystem& fs,
                                                         const std::string& path);
  // The open file itself, for a read or two.
  absl::StatusOr<std::shared_ptr<const io::ReadableFile>> Borrow(uint64_t block, io::FileSystem& fs,
                                                                 const std::string& path);
  void Close(uint64_t block);

 private:
  class PooledFile;
  struct Entry {
    std::shared_ptr<const io::ReadableFile> file;
    uint64_t last_use = 0;
  };

  const size_t max_files_;
  Mutex mutex_;  // Never held while a file is opened or closed.
  absl::flat_hash_map<uint64_t, Entry> files_ ABSL_GUARDED_BY(mutex_);  // By block.
  uint64_t uses_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace millrace::block
