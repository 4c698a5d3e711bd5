#pragma once

#include <cstdint>
#include <map>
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

// Expired data that stays on disk only for a grace period. The amounts are estimates.
struct PendingExpiry {
  int64_t deletion_ms = 0;  // Wall-clock time at which the first of it goes.
  TimeRange range = TimeRange::Empty();
  uint64_t samples = 0;
  uint64_t bytes = 0;
  std::vector<std::string> metric_names;      // A few examples.
  std::vector<std::string> earlier_policies;  // Those in a grace period, oldest first, as text.
};

// The memory of all heads, and the extra memory that the largest flush will need.
struct HeadMemory {
  uint64_t held_bytes = 0;
  uint64_t flush_bytes = 0;
  uint64_t cached_bytes = 0;  // Not of heads: what is kept from reading blocks.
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
  // Of the data directory's file system, at most about a second old.
  uint64_t disk_total_bytes = 0;
  uint64_t disk_free_bytes = 0;
  uint64_t disk_reserve_bytes = 0;
  // As the series limits count them. Without limits, those written since the last flush.
  uint64_t active_series = 0;
  uint64_t memory_limit_bytes = 0;  // 0 means no limit.
};

struct TenantUsage {
  // As the tenant's limit counts them. Without one, those written since the last flush.
  uint64_t series = 0;
  uint64_t block_bytes = 0;
};
using UsageByTenant = std::map<std::string, TenantUsage>;

// A data directory: its WAL, head and blocks. Thread-safe. Reads give derived reset hints.
// Destroying it waits for the writes in flight, and syncs the WAL.
class Db : public storage::Queryable, public storage::Appender {
 public:
  // Creates or locks the data directory, and replays its WAL.
  static absl::StatusOr<std::unique_ptr<Db>> Open(const DbEnvironment& environment,
                                                  DbOptions options);
  // The same in two steps. Until Replay() has succeeded, only Write() and MeasureMemory() may be
  // called. A write that older data could bear on, as under series limits, gets Unavailable.
  static absl::StatusOr<std::unique_ptr<Db>> OpenForWrites(const DbEnvironment& environment,
                                                           DbOptions options);
  virtual absl::Status Replay() = 0;

  // As Write(), for DbOptions::observer itself, which does not hear of it.
  virtual void WriteUnobserved(storage::WriteBatch& batch, Done done) = 0;

  // The owner calls each of these three about once a second, from threads of their own.
  // Quick: syncs the WAL in interval mode, and closes a head that is old.
  virtual absl::Status Tick() = 0;
  // Slow: does the flushes, retention and compactions that are due. What fails is tried again
  // later.
  virtual absl::Status Maintain() = 0;
  // Saves an image of the open head if that is due, which shortens the next replay.
  virtual absl::Status SaveHeadImage() = 0;
  // Makes running and later maintenance return Cancelled, for a quick shutdown. Writes go on.
  virtual void StopMaintenance() = 0;

  // The calls below block until their effect is durable.

  // Puts all that was acknowledged into blocks.
  virtual absl::Status Flush() = 0;

  // Removes what was written before the call, inside `range`, from series that match any selector.
  // A metric's metadata goes with its last series.
  virtual absl::Status Delete(std::vector<Selector> selectors, TimeRange range) = 0;
  // Removes all deleted data from the blocks, the WAL and the manifest. Waits, within `context`,
  // for reads that still hold a replaced block. Logs the snapshots and other copies that it leaves
  // unchanged.
  virtual absl::Status CleanTombstones(const storage::ReadContext& context = {}) = 0;
  // As Pin(), but includes expired samples that are still stored, so it shows all that Delete() can
  // remove.
  virtual std::shared_ptr<const storage::Queryable> PinWithExpired() const = 0;

  // See db/catalog/identity.h.
  virtual std::string store_id() const = 0;
  // Makes snapshots/NAME, a data directory of hard links, and returns NAME. With `skip_head` it
  // holds only what was in blocks already. It downloads the blocks that are only in the bucket.
  virtual absl::StatusOr<std::string> CreateSnapshot(bool skip_head) = 0;
  // The same with the head, but it leaves those blocks out. For a backup, which needs few of them.
  virtual absl::StatusOr<std::string> CreateLocalSnapshot() = 0;
  virtual absl::StatusOr<std::vector<SnapshotInfo>> ListSnapshots() = 0;
  // Returns NotFound for a name that ListSnapshots() does not give.
  virtual absl::Status DeleteSnapshot(std::string_view name) = 0;

  virtual RetentionPolicy retention() const = 0;
  // Reads follow it at once. What the old policy keeps stays on disk for the grace period. After an
  // error the old policy stays.
  virtual absl::Status SetRetention(RetentionPolicy policy) = 0;
  // Ends all grace periods, and removes what they kept.
  virtual absl::Status EndRetentionGrace() = 0;
  // Empty if no data waits for a grace period to end. Maintain() computes it after a change, and
  // then every few hours.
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
  // See db/inspect/tenant_usage.h.
  virtual UsageByTenant MeasureTenants(const storage::ReadContext& context) const = 0;
  // Quick enough to be called every few milliseconds.
  virtual HeadMemory MeasureMemory() const = 0;
  // Of the head that takes the writes, with `limit` entries in each list.
  virtual head::HeadCardinality MeasureHead(size_t limit) const = 0;
};

}  // namespace millrace::db
