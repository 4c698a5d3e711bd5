#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/clock.h"
#include "base/executor.h"
#include "db/limits/series_rules.h"
#include "db/metrics.h"
#include "io/file_system.h"
#include "model/labels.h"
#include "model/matcher.h"
#include "model/time.h"
#include "wal/wal.h"

namespace millrace::db {

class BlockStore;
class ChangeObserver;
class MemoryGuard;
class StoreFollower;

// The file system, clock and threads that a database uses. Each must outlive it.
struct DbEnvironment {
  io::FileSystem& fs;
  const Clock& clock;
  // Writes and syncs the WAL, and applies what is synced. Two threads let those steps overlap.
  Executor& commits;
};

struct RetentionRule {
  Selector selector;
  int64_t keep_ms = 0;  // 0 keeps forever.
  uint32_t priority = 0;
};

// Of the rules that match a series, those with the highest priority count, and of those the
// longest. Any other series is kept for `keep_ms`. Age counts from the earlier of the clock and the
// newest sample.
struct RetentionPolicy {
  int64_t keep_ms = 0;     // --storage.tsdb.retention.time; 0 keeps forever.
  uint64_t max_bytes = 0;  // --storage.tsdb.retention.size; 0 means no limit.
  std::vector<RetentionRule> rules;
};

enum class SyncMode { kAlways, kInterval };

// See db/cache/block_store.h.
struct BucketCacheOptions {
  uint64_t max_bytes = 0;            // --objstore.cache-size; 0 is half of the room on the disk.
  int64_t recent_ms = kDayMs;        // A block with a sample this new stays local beyond that size.
  uint64_t memory_bytes = 32 << 20;  // For fetched ranges, while the disk has less room than this.
  int64_t scrub_interval_ms = 3 * kMinuteMs;  // Between two requests of the scrub; 0 turns it off.
  uint64_t scrub_step_bytes = 16 << 20;
};

struct DbOptions {
  std::string dir;                    // --storage.tsdb.path
  SyncMode sync = SyncMode::kAlways;  // --storage.wal.sync
  RetentionPolicy retention;
  // --storage.tsdb.retention.grace-period: how long a replaced policy goes on keeping its data.
  int64_t retention_grace_ms = 7 * kDayMs;
  bool end_retention_grace = false;  // --storage.tsdb.retention.end-grace
  SeriesRules series_rules;
  MemoryGuard* memory = nullptr;       // Null means no limit. Must outlive the database.
  ChangeObserver* observer = nullptr;  // If set, it must outlive the database.
  std::shared_ptr<DbMetrics> metrics = std::make_shared<DbMetrics>(nullptr);

  LabelLimits label_limits;
  int64_t max_future_ms = 10 * kMinuteMs;  // --write.max-future
  // --storage.tsdb.out-of-order-time-window: how far behind the newest sample a write may be.
  // Negative has no limit.
  int64_t late_window_ms = -1;

  // The head is flushed when it reaches any of these.
  int64_t head_max_age_ms = 2 * kHourMs;        // --storage.tsdb.min-block-duration
  uint64_t head_max_bytes = uint64_t{2} << 30;  // --storage.tsdb.head-max-bytes
  uint64_t head_max_wal_bytes = uint64_t{4} << 30;
  // It is also flushed once it holds this many samples, or four times as many bytes of samples, if
  // that is at least a thousand samples or bytes per series.
  uint64_t head_flush_samples = 8'000'000;
  // The open head gets a new image once its last one lacks this many bytes of the WAL, and also
  // the head's size divided by the ratio. A lower ratio writes less, and leaves more to replay.
  uint64_t head_image_wal_bytes = 4 << 20;
  uint64_t head_image_ratio = 8;
  // How many threads of DbEnvironment::commits may apply a group of writes together, and the size
  // of its records from which that is worth waking them.
  size_t apply_threads = 1;
  size_t parallel_apply_bytes = 32 << 10;
  // Says that Db::Maintain() has a head to flush. It runs on a commit thread, and must not block.
  std::function<void()> on_flush_due = [] {};

  // --storage.tsdb.max-block-duration: the width of a partition. 0 follows the retention, and
  // lets cold partitions join into spans.
  int64_t partition_ms = 0;
  int64_t default_partition_ms = 4 * kDayMs;   // The width that 0 gives under a long retention.
  size_t block_cache_bytes = 64 << 20;         // --storage.tsdb.block-cache-bytes
  size_t block_cache_sample_bytes = SIZE_MAX;  // The part of that which samples may take.
  // --storage.tsdb.disk-reserve: writes get 503 while less is free, so that flushes, retention and
  // deletes still have room. Never more than a twentieth of the file system.
  uint64_t disk_reserve_bytes = uint64_t{1} << 30;
  wal::WalOptions wal;

  BlockStore* block_store = nullptr;  // Null if there is no bucket. Must outlive the database.
  BucketCacheOptions bucket_cache;
  StoreFollower* follower = nullptr;  // May be null. Must outlive the database.
};

}  // namespace millrace::db
