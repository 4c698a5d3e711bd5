#include "db/cache/block_store.h"

#include <algorithm>

#include "base/log.h"
#include "base/work_queue.h"
#include "db/catalog/catalog.h"
#include "db/limits/memory_guard.h"
#include "io/files.h"

namespace millrace::db {
namespace {

// They mostly wait, and start only when they are needed.
constexpr size_t kFetchThreads = 64;

// What the cache leaves free however large it may be, so that it shrinks well before writes are
// refused.
uint64_t KeptFreeBytes(const DiskGuard::Reading& disk) {
  return std::max(3 * disk.reserve_bytes,
                  std::min<uint64_t>(disk.space.total_bytes / 20, uint64_t{1} << 30));
}

// For the ranges on their way, and again for those that are kept in memory.
uint64_t FetchShare(const DbOptions& options) {
  return options.memory != nullptr ? options.memory->shares().limit / 16 : UINT64_MAX / 2;
}

uint64_t LessOrZero(uint64_t bytes, uint64_t less) { return bytes - std::min(bytes, less); }

}  // namespace

BlockStore::BlockStore(io::FileSystem& fs, const Clock& clock, objstore::Bucket& bucket,
                       const DbOptions& options, Executor* workers)
    : fs_(fs),
      dir_(options.dir),
      options_(options.bucket_cache),
      cache_(fs, io::JoinPath(dir_, kCacheDir),
             std::min(options_.memory_bytes, FetchShare(options))),
      own_workers_(workers == nullptr ? std::make_unique<WorkQueue>("fetch", kFetchThreads)
                                      : nullptr),
      access_{clock,
              bucket,
              workers == nullptr ? *own_workers_ : *workers,
              cache_,
              options.metrics->registry,
              FetchMemory(FetchShare(options))},
      scrub_(fs, io::JoinPath(dir_, kCacheDir), access_,
             std::min(options_.scrub_step_bytes, FetchShare(options) / 2)),
      scrubbed_ms_(clock.NowMs()) {
  AddGauge("millrace_objstore_cache_local_bytes", "Blocks that have a local file.",
           &BlockStoreState::local_bytes);
  AddGauge("millrace_objstore_cache_fetched_bytes",
           "Ranges of the other blocks that are kept on the disk.", &BlockStoreState::cached_bytes);
  AddGauge("millrace_objstore_cache_limit_bytes", "What those two may take together.",
           &BlockStoreState::limit_bytes);
  AddGauge("millrace_objstore_remote_bytes", "Blocks that lie only in the bucket.",
           &BlockStoreState::remote_bytes);
  AddGauge("millrace_objstore_damaged_blocks",
           "Blocks that the bucket was found to lack, or to hold with a wrong checksum.",
           &BlockStoreState::damaged_blocks);
}

BlockStore::~BlockStore() {
  Stop();
  own_workers_.reset();
}

void BlockStore::AddGauge(const char* name, const char* help, uint64_t BlockStoreState::*field) {
  gauges_.emplace_back(access_.registry, MetricName{name, help},
                       [this, field] { return static_cast<double>(state().*field); });
}

void BlockStore::MarkUploaded(std::string_view name) {
  const MutexLock lock(mutex_);
  newly_uploaded_.emplace(name);
}

BlockStoreState BlockStore::state() const {
  const uint64_t cached_bytes = cache_.disk_bytes();
  const MutexLock lock(mutex_);
  BlockStoreState now = state_;
  now.cached_bytes = cached_bytes;
  return now;
}

absl::Status BlockStore::Start(const Manifest& manifest) {
  std::set<std::string> absent;
  for (const BlockEntry& block : manifest.blocks) absent.insert(block.name);
  MR_ASSIGN(const std::vector<io::DirEntry> files, fs_.List(io::JoinPath(dir_, kBlocksDir)));
  for (const io::DirEntry& file : files) absent.erase(file.name);
  MR_TRY(cache_.Load([&](std::string_view block) { return absent.contains(std::string(block)); }));
  scrub_.Load();
  const MutexLock lock(mutex_);
  absent_at_start_ = std::move(absent);
  return absl::OkStatus();
}

std::shared_ptr<RemoteBlock> BlockStore::Open(const BlockEntry& entry) {
  const MutexLock lock(mutex_);
  return std::make_shared<RemoteBlock>(access_, entry.name, entry.stats.bytes,
                                       absent_at_start_.erase(entry.name) == 0);
}

void BlockStore::Tick(const Catalog& catalog, DiskGuard& disk) {
  const MutexLock ticking(tick_mutex_);
  std::set<std::string> uploaded;
  {
    const MutexLock lock(mutex_);
    uploaded.swap(newly_uploaded_);
  }
  // Taken second, so it has each of those blocks that has not been replaced.
  const std::shared_ptr<const Version> version = catalog.current();
  for (const auto& file : version->files) {
    if (uploaded.contains(file->remote()->name())) file->remote()->MarkUploaded();
  }
  Evict(*version, disk);
  ScrubIfDue(*version);
}

void BlockStore::Evict(const Version& version, DiskGuard& disk) {
  const DiskGuard::Reading reading = disk.last_reading();
  if (reading.space.total_bytes == 0) return;  // It could not be measured.
  const std::vector<BlockEntry>& blocks = version.manifest.blocks;
  BlockStoreState next;
  std::vector<size_t> candidates;
  for (size_t i = 0; i < blocks.size(); ++i) {
    const RemoteBlock& block = *version.files[i]->remote();
    next.damaged_blocks += block.health() != RemoteBlock::Health::kSound;
    if (block.is_local()) next.local_bytes += block.size();
    if (block.is_local() && block.is_uploaded() && !holds_files_) candidates.push_back(i);
  }
  // A quarter of the room stays free for compactions, whatever the flag says.
  const uint64_t room = LessOrZero(
      next.local_bytes + cache_.disk_bytes() + reading.space.free_bytes, KeptFreeBytes(reading));
  const uint64_t limit =
      options_.max_bytes == 0 ? room / 2 : std::min(options_.max_bytes, room - room / 4);
  next.limit_bytes = limit;

  std::ranges::sort(candidates, {}, [&](size_t i) { return blocks[i].stats.range.max; });
  const Timestamp recent = access_.clock.NowMs() - options_.recent_ms;
  const uint64_t bytes_before = next.local_bytes + cache_.disk_bytes();
  for (const size_t i : candidates) {
    const bool is_recent = options_.recent_ms > 0 && blocks[i].stats.range.max > recent;
    if (next.local_bytes <= (is_recent ? room : limit - limit / 4)) break;
    if (const absl::Status evicted = version.files[i]->Evict(); !evicted.ok()) {
      Log(LogLevel::kWarn, "cannot evict a block", {{"err", evicted}});
      break;
    }
    next.local_bytes -= blocks[i].stats.bytes;
    evictions_.Add();
  }
  cache_.SetDiskLimit(std::min(std::max(LessOrZero(limit, next.local_bytes), limit / 4),
                               LessOrZero(room, next.local_bytes)));
  if (next.local_bytes + cache_.disk_bytes() < bytes_before) disk.Refresh();

  next.remote_bytes = version.block_bytes() - next.local_bytes;
  for (const auto& file : version.files) next.remote_blocks += !file->remote()->is_local();
  const MutexLock lock(mutex_);
  state_ = next;
}

void BlockStore::ScrubIfDue(const Version& version) {
  const int64_t now_ms = access_.clock.NowMs();
  scrubbed_ms_ = std::min(scrubbed_ms_, now_ms);
  if (options_.scrub_interval_ms == 0 || now_ms - scrubbed_ms_ < options_.scrub_interval_ms ||
      is_scrubbing_.exchange(true)) {
    return;
  }
  scrubbed_ms_ = now_ms;
  std::vector<std::shared_ptr<RemoteBlock>> blocks;
  for (const auto& file : version.files) {
    if (file->remote()->is_uploaded() || !file->remote()->is_local())
      blocks.push_back(file->remote());
  }
  access_.workers.Post([this, blocks = std::move(blocks)]() mutable {
    scrub_.Step(std::move(blocks));
    is_scrubbing_ = false;
  });
}

}  // namespace millrace::db
