#include "block/block_cache.h"

#include <algorithm>

#include "base/machine.h"
#include "block/block.h"

namespace millrace::block {
namespace {

// A shard must have room for the directory of a very large block.
constexpr size_t kMinShardBytes = 8 << 20;
constexpr size_t kMaxShards = 16;
constexpr size_t kMaxOpenFiles = 256;
// The list node, the slot of the index and the value's own header.
constexpr size_t kEntryOverheadBytes = 192;
// A shard remembers about as many rejected keys as it can hold pages of samples.
constexpr size_t kUsualPageBytes = 32 << 10;

// The same in every run, so that a seeded simulation makes the same reads.
uint64_t HashOf(BlockCache::Key key) {
  constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
  return (key.first * kGoldenRatio + key.second) * kGoldenRatio;
}

}  // namespace

// Connections may take half of the descriptors, and flushes and the WAL need some too.
std::shared_ptr<BlockCache> NewBlockCache(size_t capacity_bytes, size_t max_sample_bytes) {
  return std::make_shared<BlockCache>(capacity_bytes, max_sample_bytes,
                                      std::min<uint64_t>(kMaxOpenFiles, OpenFileLimit() / 4));
}

BlockCache::BlockCache(size_t capacity_bytes, size_t max_sample_bytes, size_t max_open_files)
    : open_files_(max_open_files),
      shards_(std::clamp<size_t>(capacity_bytes / kMinShardBytes, 1, kMaxShards)),
      shard_capacity_(capacity_bytes / shards_.size()),
      shard_sample_capacity_(std::min(capacity_bytes, max_sample_bytes) / shards_.size()) {
  for (Shard& shard : shards_) shard.rejected.resize(shard_sample_capacity_ / kUsualPageBytes + 1);
}

size_t BlockCache::used_bytes() const {
  size_t bytes = 0;
  for (const Shard& shard : shards_) {
    const MutexLock lock(shard.mutex);
    bytes += shard.bytes();
  }
  return bytes;
}

void BlockCache::Lend(size_t bytes) {
  for (Shard& shard : shards_) {
    Entries evicted;
    const MutexLock lock(shard.mutex);
    shard.lent_bytes = std::min((bytes + shards_.size() - 1) / shards_.size(), shard_capacity_ / 2);
    while (shard.bytes() > shard_capacity_ - shard.lent_bytes)
      shard.EvictLast(shard.Stalest(), evicted);
  }
}

std::shared_ptr<const void> BlockCache::Find(Key key) {
  Shard& shard = ShardOf(key);
  const MutexLock lock(shard.mutex);
  const Entries::iterator* const found = shard.Locate(key);
  if (found == nullptr) return nullptr;
  const auto entry = *found;
  Entries& entries = shard.QueueOf(entry->content).entries;
  entries.splice(entries.begin(), entries, entry);
  entry->last_use = ++shard.uses;
  return entry->value;
}

void BlockCache::Insert(Key key, std::shared_ptr<const void> value, size_t bytes, Content content,
                        Admission admission) {
  bytes += kEntryOverheadBytes;
  const size_t room = content == Content::kIndex ? shard_capacity_ : shard_sample_capacity_;
  if (bytes > room) return;
  Shard& shard = ShardOf(key);
  Entries evicted;
  const MutexLock lock(shard.mutex);
  const size_t capacity = shard_capacity_ - shard.lent_bytes;
  if (bytes > capacity || shard.Locate(key) != nullptr) return;
  Queue& queue = shard.QueueOf(content);
  const bool must_evict = queue.bytes + bytes > room || shard.bytes() + bytes > capacity;
  if (must_evict && admission == Admission::kOnSecondMiss && !shard.RecordRejection(key)) return;
  queue.entries.push_front({key, std::move(value), bytes, content, ++shard.uses});
  queue.bytes += bytes;
  shard.blocks[key.first].emplace(key.second, queue.entries.begin());
  while (queue.bytes > room) shard.EvictLast(queue, evicted);
  while (shard.bytes() > capacity) shard.EvictLast(shard.Stalest(), evicted);
}

void BlockCache::EraseBlock(uint64_t block) {
  for (Shard& shard : shards_) {
    Entries evicted;
    const MutexLock lock(shard.mutex);
    const auto items = shard.blocks.extract(block);
    if (!items) continue;
    for (const auto& [item, entry] : items.mapped()) shard.Unqueue(entry, evicted);
  }
  open_files_.Close(block);
}

const BlockCache::Entries::iterator* BlockCache::Shard::Locate(Key key) const {
  const auto items = blocks.find(key.first);
  if (items == blocks.end()) return nullptr;
  const auto found = items->second.find(key.second);
  return found == items->second.end() ? nullptr : &found->second;
}

BlockCache::Queue& BlockCache::Shard::Stalest() {
  if (index.entries.empty()) return samples;
  if (samples.entries.empty()) return index;
  return index.entries.back().last_use < samples.entries.back().last_use ? index : samples;
}

void BlockCache::Shard::Unqueue(Entries::iterator entry, Entries& evicted) {
  Queue& queue = QueueOf(entry->content);
  queue.bytes -= entry->bytes;
  evicted.splice(evicted.end(), queue.entries, entry);
}

void BlockCache::Shard::EvictLast(Queue& queue, Entries& evicted) {
  const auto entry = std::prev(queue.entries.end());
  const auto items = blocks.find(entry->key.first);
  items->second.erase(entry->key.second);
  if (items->second.empty()) blocks.erase(items);
  Unqueue(entry, evicted);
}

bool BlockCache::Shard::RecordRejection(Key key) {
  const uint64_t hash = HashOf(key);
  return std::exchange(rejected[(hash >> 32) % rejected.size()], hash) == hash;
}

BlockCache::Shard& BlockCache::ShardOf(Key key) {
  return shards_[(HashOf(key) >> 32) * shards_.size() >> 32];
}

}  // namespace millrace::block
