#include "db/cache/whole_block.h"

#include <algorithm>

#include "base/mutex.h"
#include "base/text.h"
#include "db/catalog/manifest.h"
#include "db/catalog/store_follower.h"
#include "io/files.h"

namespace millrace::db {
namespace {

constexpr uint64_t kReadAheadBytes = 8 << 20;

class ObjectFile final : public io::ReadableFile {
 public:
  ObjectFile(objstore::Bucket& bucket, std::string key, uint64_t size,
             const objstore::CallContext& context)
      : bucket_(bucket), key_(std::move(key)), size_(size), context_(context) {}

  uint64_t size() const override { return size_; }

  absl::Status Read(uint64_t offset, std::span<char> out) const override {
    if (offset + out.size() > size_)
      return absl::DataLossError(Cat(bucket_.name(), "/", key_, " ends at byte ", size_));
    const MutexLock lock(mutex_);
    if (offset < held_at_ || offset + out.size() > held_at_ + held_.size()) {
      const uint64_t bytes = std::clamp<uint64_t>(kReadAheadBytes, out.size(), size_ - offset);
      MR_ASSIGN(held_, bucket_.GetRange(key_, offset, bytes, context_));
      held_at_ = offset;
    }
    held_.copy(out.data(), out.size(), offset - held_at_);
    return absl::OkStatus();
  }

 private:
  objstore::Bucket& bucket_;
  const std::string key_;
  const uint64_t size_;
  const objstore::CallContext context_;
  mutable Mutex mutex_;
  mutable std::string held_ ABSL_GUARDED_BY(mutex_);
  mutable uint64_t held_at_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace

std::string BlockKey(std::string_view name) { return Cat(kBlocksDir, "/", name); }

absl::StatusOr<bool> BelongsToBucket(io::FileSystem& fs, std::string_view dir) {
  const absl::Status opened = fs.OpenForReading(io::JoinPath(dir, kBucketStateName)).status();
  if (!absl::IsNotFound(opened)) MR_TRY(opened);
  return opened.ok();
}

std::unique_ptr<io::ReadableFile> OpenBlockObject(objstore::Bucket& bucket, std::string_view name,
                                                  uint64_t size,
                                                  const objstore::CallContext& context) {
  return std::make_unique<ObjectFile>(bucket, BlockKey(name), size, context);
}

}  // namespace millrace::db
