#include "block/open_files.h"

#include <algorithm>

namespace millrace::block {

class OpenFiles::PooledFile final : public io::ReadableFile {
 public:
  PooledFile(OpenFiles& pool, uint64_t block, io::FileSystem& fs, std::string path, uint64_t size)
      : pool_(pool), block_(block), fs_(fs), path_(std::move(path)), size_(size) {}

  uint64_t size() const override { return size_; }
  absl::Status Read(uint64_t offset, std::span<char> out) const override {
    MR_ASSIGN(const auto file, pool_.Borrow(block_, fs_, path_));
    return file->Read(offset, out);
  }

 private:
  OpenFiles& pool_;
  const uint64_t block_;
  io::FileSystem& fs_;
  const std::string path_;
  const uint64_t size_;
};

absl::StatusOr<std::unique_ptr<io::ReadableFile>> OpenFiles::Open(uint64_t block,
                                                                  io::FileSystem& fs,
                                                                  const std::string& path) {
  MR_ASSIGN(const auto file, Borrow(block, fs, path));
  return std::make_unique<PooledFile>(*this, block, fs, path, file->size());
}

void OpenFiles::Close(uint64_t block) {
  Entry closed;
  const MutexLock lock(mutex_);
  if (auto node = files_.extract(block)) closed = std::move(node.mapped());
}

absl::StatusOr<std::shared_ptr<const io::ReadableFile>> OpenFiles::Borrow(uint64_t block,
                                                                          io::FileSystem& fs,
                                                                          const std::string& path) {
  {
    const MutexLock lock(mutex_);
    if (const auto found = files_.find(block); found != files_.end()) {
      found->second.last_use = ++uses_;
      return found->second.file;
    }
  }
  MR_ASSIGN(const std::shared_ptr<const io::ReadableFile> file, fs.OpenForReading(path));
  Entry closed;
  const MutexLock lock(mutex_);
  files_.try_emplace(block, Entry{file, ++uses_});
  if (files_.size() > max_files_) {
    const auto oldest = std::min_element(
        files_.begin(), files_.end(),
        [](const auto& a, const auto& b) { return a.second.last_use < b.second.last_use; });
    closed = std::move(oldest->second);
    files_.erase(oldest);
  }
  return file;
}

}  // namespace millrace::block
