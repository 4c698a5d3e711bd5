#include "block/block_cache.h"

#include <algorithm>

#include "block/block.h"

namespace millrace::block {
namespace {

// A shard must have room for the directory of a very large block.
constexpr size_t kMinShardBytes = 8 << 20;
constexpr size_t kMaxShards = 16;
constexpr size_t kMaxOpenFiles = 256;
// The list node, the slot of the index and the value's own header.
constexpr size_t kEntryOverheadBytes = 160;
// A shard remembers about as many rejected keys as it can hold pages.
constexpr size_t kUsualPageBytes = 32 << 10;

// The same in every run, so that a seeded simulation makes the same reads.
uint64_t HashOf(BlockCache::Key key) {
  constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
  return (key.first * kGoldenRatio + key.second) * kGoldenRatio;
}

}  // namespace

std::shared_ptr<BlockCache> NewBlockCache(size_t capacity_bytes) {
  return std::make_shared<BlockCache>(capacity_bytes);
}

BlockCache::BlockCache(size_t capacity_bytes)
    : shards_(std::clamp<size_t>(capacity_bytes / kMinShardBytes, 1, kMaxShards)),
      shard_capacity_(capacity_bytes / shards_.size()),
      open_file_bytes_(capacity_bytes / kMaxOpenFiles) {
  for (Shard& shard : shards_) shard.rejected.resize(shard_capacity_ / kUsualPageBytes + 1);
}

std::shared_ptr<void> BlockCache::TakeFileSlot() {
  const bool is_free = (*open_files_)++ < kMaxOpenFiles;
  const auto give_back = [count = open_files_](void*) { --*count; };
  std::shared_ptr<void> slot(open_files_.get(), give_back);
  return is_free ? slot : nullptr;
}

std::shared_ptr<const void> BlockCache::Find(Key key) {
  Shard& shard = ShardOf(key);
  const MutexLock lock(shard.mutex);
  const auto found = shard.index.find(key);
  if (found == shard.index.end()) return nullptr;
  shard.entries.splice(shard.entries.begin(), shard.entries, found->second);
  return found->second->value;
}

void BlockCache::Insert(Key key, std::shared_ptr<const void> value, size_t bytes,
                        Admission admission) {
  bytes += kEntryOverheadBytes;
  if (bytes > shard_capacity_) return;
  Shard& shard = ShardOf(key);
  Entries evicted;
  const MutexLock lock(shard.mutex);
  if (shard.index.contains(key)) return;
  const bool must_evict = shard.bytes + bytes > shard_capacity_;
  if (must_evict && admission == Admission::kOnSecondMiss && !shard.RecordRejection(key)) return;
  shard.entries.push_front({key, std::move(value), bytes});
  shard.index.emplace(key, shard.entries.begin());
  shard.bytes += bytes;
  while (shard.bytes > shard_capacity_) shard.Evict(std::prev(shard.entries.end()), evicted);
}

void BlockCache::EraseBlock(uint64_t block) {
  for (Shard& shard : shards_) {
    Entries evicted;
    const MutexLock lock(shard.mutex);
    for (auto next = shard.entries.begin(); next != shard.entries.end();) {
      if (const auto entry = next++; entry->key.first == block) shard.Evict(entry, evicted);
    }
  }
}

void BlockCache::Shard::Evict(Entries::iterator entry, Entries& evicted) {
  bytes -= entry->bytes;
  index.erase(entry->key);
  evicted.splice(evicted.end(), entries, entry);
}

bool BlockCache::Shard::RecordRejection(Key key) {
  const uint64_t hash = HashOf(key);
  return std::exchange(rejected[(hash >> 32) % rejected.size()], hash) == hash;
}

BlockCache::Shard& BlockCache::ShardOf(Key key) {
  return shards_[(HashOf(key) >> 32) * shards_.size() >> 32];
}

}  // namespace millrace::block
