#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "db/options.h"
#include "head/cardinality.h"
#include "storage/read.h"
#include "storage/write.h"

namespace millrace::db {

struct CardinalityStats;
struct CardinalityRequest;
struct StoreState;

struct SnapshotInfo {
  std::string name;
  uint64_t bytes = 0;
  // Bytes of files that the database itself no longer needs, and only snapshots keep on the disk.
  uint64_t pinned_bytes = 0;
};

// What a retention policy would remove from one block.
struct RetentionEffect {
  std::string block;
  TimeRange range;
  bool whole_block = false;
  uint64_t series = 0;
  uint64_t samples = 0;
};

// What only a grace period still keeps on disk. The amounts are estimates from the indexes.
struct PendingExpiry {
  int64_t deletion_ms = 0;  // By the clock, when the first of it goes.
  TimeRange range = TimeRange::Empty();
  uint64_t samples = 0;
  uint64_t bytes = 0;
  std::vector<std::string> metric_names;  // A few examples.
};

// What the heads hold, and what the largest of their flushes will need beside that.
struct HeadMemory {
  uint64_t held_bytes = 0;
  uint64_t flush_bytes = 0;
};

struct DbStats {
  uint64_t head_series = 0;
  uint64_t head_samples = 0;
  uint64_t head_bytes = 0;  // Heads that are being flushed included.
  uint64_t wal_bytes = 0;
  uint64_t blocks = 0;
  uint64_t block_bytes = 0;
  uint64_t tombstones = 0;
  uint64_t block_bytes_written = 0;  // By flushes and compactions, since the start.
  uint64_t closed_heads = 0;         // They wait for a flush.
  uint64_t damaged_blocks = 0;
  // Of the folder's file system, at most about a second ago.
  uint64_t disk_total_bytes = 0;
  uint64_t disk_free_bytes = 0;
  uint64_t disk_reserve_bytes = 0;
  // As the series limits count them. Without limits, those written since the last flush.
  uint64_t active_series = 0;
  uint64_t memory_limit_bytes = 0;  // 0 has no limit.
};

// A data folder: its log, head and blocks. Thread-safe. Reads give derived reset hints.
// Destroying it waits for the writes in flight, and syncs the log.
class Db : public storage::Queryable, public storage::Appender {
 public:
  // Creates or locks the folder, and replays its log.
  static absl::StatusOr<std::unique_ptr<Db>> Open(const DbEnvironment& environment,
                                                  DbOptions options);

  // The owner calls each of these two about once a second, from threads of their own.
  // Quick: syncs the log in interval mode, and closes a head that is old.
  virtual absl::Status Tick() = 0;
  // Slow: does the flushes, retention and compactions that are due. What fails is tried again
  // later.
  virtual absl::Status Maintain() = 0;
  // Makes running and later maintenance return Cancelled, for a quick shutdown. Writes go on.
  virtual void StopMaintenance() = 0;

  // The calls below block until their effect is durable.

  // Puts all that was acknowledged into blocks.
  virtual absl::Status Flush() = 0;

  // Removes what was written before the call, inside `range`, from series that match any selector.
  virtual absl::Status Delete(std::vector<Selector> selectors, TimeRange range) = 0;
  // Removes all that has been deleted from the blocks, the WAL and the manifest. It waits, within
  // `context`, for the reads that hold a replaced block. Logs which copies it has left as they are.
  virtual absl::Status CleanTombstones(const storage::ReadContext& context = {}) = 0;
  // As Pin(), but also with what has expired and is still stored: all that Delete() reaches.
  virtual std::shared_ptr<const storage::Queryable> PinWithExpired() const = 0;

  // See db/catalog/identity.h.
  virtual std::string store_id() const = 0;
  // Makes snapshots/NAME, a data folder of hard links, and returns NAME. With `skip_head` it holds
  // only what was in blocks already.
  virtual absl::StatusOr<std::string> CreateSnapshot(bool skip_head) = 0;
  virtual absl::StatusOr<std::vector<SnapshotInfo>> ListSnapshots() = 0;
  // Returns NotFound for a name that ListSnapshots() does not give.
  virtual absl::Status DeleteSnapshot(std::string_view name) = 0;

  virtual RetentionPolicy retention() const = 0;
  // Reads follow it at once. What the old policy keeps stays on disk for the grace period. After an
  // error the old policy stays.
  virtual absl::Status SetRetention(RetentionPolicy policy) = 0;
  // Ends all grace periods, and removes what they kept.
  virtual absl::Status EndRetentionGrace() = 0;
  // Empty if nothing waits. Maintain() works it out after a change, and then every few hours.
  virtual std::optional<PendingExpiry> pending_expiry() const = 0;
  // The dry run: changes nothing. The head's part is listed under the name "head".
  virtual absl::StatusOr<std::vector<RetentionEffect>> PreviewRetention(
      const RetentionPolicy& policy, const storage::ReadContext& context) const = 0;

  // For the writes that begin after it returns. It may have to read the labels of all recent
  // series.
  virtual void SetSeriesRules(const SeriesRules& rules) = 0;

  virtual DbStats stats() const = 0;
  // See db/inspect/store_state.h and db/inspect/cardinality.h.
  virtual StoreState state() const = 0;
  virtual absl::StatusOr<CardinalityStats> CountSeries(
      const CardinalityRequest& request, const storage::ReadContext& context) const = 0;
  // Quick enough to be called every few milliseconds.
  virtual HeadMemory MeasureMemory() const = 0;
  // Of the head that takes the writes, with `limit` entries in each list.
  virtual head::HeadCardinality MeasureHead(size_t limit) const = 0;
};

}  // namespace millrace::db
