#include "shipping/block_uploader.h"

#include <algorithm>
#include <map>

#include "base/log.h"
#include "base/text.h"
#include "shipping/log_entry.h"
#include "shipping/parallel.h"

namespace millrace::shipping {
namespace {

// Each holds one part in memory.
constexpr size_t kMaxBlocksAtOnce = 4;
constexpr uint64_t kUsualPartBytes = 16 << 20;
constexpr uint64_t kReadBackBytes = 4096;

}  // namespace

void BlockUploader::Assume(const db::Manifest& manifest) {
  const MutexLock lock(mutex_);
  for (const db::BlockEntry& block : manifest.blocks) uploaded_.insert(block.name);
}

// An earlier start may have sent blocks that no point names yet, and left others half sent.
absl::Status BlockUploader::TakeStock(const db::Manifest& manifest,
                                      const objstore::CallContext& context) {
  MR_ASSIGN(const auto objects, environment_.bucket.List(kBlocksPrefix, context));
  for (const std::string_view prefix : {kBlocksPrefix, kLogPrefix, kManifestsPrefix}) {
    const absl::Status aborted = environment_.bucket.AbortUploads(prefix, context);
    if (absl::IsUnavailable(aborted) || !context.Check().ok()) MR_TRY(aborted);
    if (aborted.ok()) continue;
    Log(LogLevel::kWarn, "unfinished uploads may remain in the bucket", {{"err", aborted}});
    break;
  }
  std::map<std::string, uint64_t> sizes;
  for (const objstore::ObjectInfo& object : objects)
    sizes[object.key.substr(kBlocksPrefix.size())] = object.size;
  const MutexLock lock(mutex_);
  uploaded_.clear();
  for (const db::BlockEntry& block : manifest.blocks)
    if (sizes[block.name] == block.stats.bytes) uploaded_.insert(block.name);
  has_listed_ = true;
  return absl::OkStatus();
}

// The bucket checks each request's body. Reading the end back shows that the parts became a whole.
absl::Status BlockUploader::Send(const db::BlockEntry& block,
                                 const objstore::CallContext& context) {
  const auto opened = environment_.fs.OpenForReading(db::BlockPath(options_.dir, block.name));
  if (absl::IsNotFound(opened.status())) {
    // It is lost in any case, and must not keep all later data from the bucket.
    Log(LogLevel::kError,
        "a block is neither on the disk nor in the bucket; queries that need it will fail",
        {{"block", block.name}});
    return absl::OkStatus();
  }
  MR_TRY(opened.status());
  const io::ReadableFile& file = **opened;
  const std::string key = Cat(kBlocksPrefix, block.name);
  MR_TRY(environment_.bucket.PutFile(key, file, context));
  sent_bytes_.Add(file.size());
  std::string end(std::min(file.size(), kReadBackBytes), '\0');
  if (end.empty()) return absl::OkStatus();
  MR_TRY(file.Read(file.size() - end.size(), end));
  MR_ASSIGN(const std::string stored,
            environment_.bucket.GetRange(key, file.size() - end.size(), end.size(), context));
  if (stored == end) return absl::OkStatus();
  return absl::DataLossError(
      Cat(environment_.bucket.name(), "/", key, " differs from what was sent"));
}

absl::Status BlockUploader::Upload(const db::Manifest& manifest,
                                   const objstore::CallContext& context) {
  if (!has_listed_) MR_TRY(TakeStock(manifest, context));
  std::vector<const db::BlockEntry*> missing;
  {
    const MutexLock lock(mutex_);
    std::set<std::string> kept;
    for (const db::BlockEntry& block : manifest.blocks) {
      if (!kept.insert(uploaded_.extract(block.name)).inserted) missing.push_back(&block);
    }
    uploaded_ = std::move(kept);
  }
  const size_t width = std::min(
      {options_.max_backlog_bytes / kUsualPartBytes, kMaxBlocksAtOnce, options_.max_requests});
  return ForEachAtOnce(missing.size(), width, [&](size_t i) {
    MR_TRY(Send(*missing[i], context));
    const MutexLock lock(mutex_);
    uploaded_.insert(missing[i]->name);
    return absl::OkStatus();
  });
}

BlockUploader::Pending BlockUploader::CountPending(const db::Manifest& manifest) const {
  const MutexLock lock(mutex_);
  Pending pending;
  for (const db::BlockEntry& block : manifest.blocks) {
    if (uploaded_.contains(block.name)) continue;
    ++pending.blocks;
    pending.bytes += block.stats.bytes;
  }
  return pending;
}

}  // namespace millrace::shipping
