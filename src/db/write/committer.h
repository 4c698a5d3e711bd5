#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "base/mutex.h"
#include "db/catalog/catalog.h"
#include "db/options.h"
#include "db/write/wal_record.h"

namespace millrace::db {

// Takes records to the log, and from there to the head. Whatever is waiting shares one write and
// one sync; then the records are applied in the order of the log, by the step that replay uses, and
// only then acknowledged. It also decides where one head ends and the next begins. Thread-safe.
class Committer {
 public:
  // A write whose record lacks only its end: see EncodeRecordSeries().
  struct Write {
    std::shared_ptr<head::Head> head;  // That its ids belong to.
    ByteBuffer record;
    storage::WriteResult result;
    storage::Appender::Done done;
  };

  // The catalog's last head takes the writes. It holds `replayed_bytes` of the log, which is
  // durable up to `synced`. All that is passed by reference must outlive the committer.
  Committer(const DbEnvironment& environment, const DbOptions& options, Catalog& catalog,
            DiskGuard& disk, std::unique_ptr<wal::Wal> wal, wal::WalPosition synced,
            uint64_t replayed_bytes);
  // Waits for the writes in flight, and syncs.
  ~Committer();

  // The head for the next write, or why writes are refused for now.
  absl::StatusOr<std::shared_ptr<head::Head>> OpenHead();
  // Returns false, and leaves `write` as it is, if its head has been closed since.
  bool Submit(Write& write);

  // Ends the open head, unless nothing was ever submitted to it, and waits until the closed heads
  // are sealed. Returns the generation before the open head's.
  Generation CloseHead();
  // Syncs what interval mode has left unsynced, and closes a head that is old.
  void Tick();

  // While the last flush has failed, a write that finds no room is told that cause.
  void RecordFlushResult(const absl::Status& outcome);

  // See the same calls of Wal.
  absl::StatusOr<wal::WalPosition> StartFreshSegment();
  absl::Status ReleaseWal(wal::WalPosition before);
  uint64_t wal_bytes() const { return wal_bytes_; }

 private:
  // A write; or, without a record, a request to sync, and to seal `closes` if that is not zero.
  struct Entry {
    Write write;
    Generation closes = 0;

    bool is_write() const { return !write.record.empty(); }
  };

  absl::StatusOr<std::shared_ptr<head::Head>> HeadWithRoom() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void StartNextHead() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool HeadIsOverLimit() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool HeadHasEnoughSamples() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status CheckRoom(std::span<const HeadEntry> heads, bool over_limit) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Posts a commit loop if entries wait and no loop will take them.
  void UnlockAndSchedule() ABSL_UNLOCK_FUNCTION(mutex_);
  void RunCommitLoop();
  size_t TakeGroup(std::vector<Entry>& group) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status AppendToWal(std::span<const Entry> group, wal::WalPosition& synced)
      ABSL_LOCKS_EXCLUDED(mutex_, apply_mutex_);
  void AbandonHead(std::vector<Entry>& group) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Finish(std::span<Entry> group, const absl::Status& logged, wal::WalPosition synced)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(apply_mutex_);

  const DbEnvironment environment_;
  const DbOptions& options_;
  Catalog& catalog_;
  DiskGuard& disk_;

  // Lock order: apply_mutex_, then mutex_, then the catalog's version lock. wal_mutex_ is never
  // held together with the other two. mutex_ is never held during I/O, so writers do not wait for
  // the disk.
  Mutex mutex_;
  CondVar progress_;
  std::deque<Entry> waiting_ ABSL_GUARDED_BY(mutex_);
  size_t waiting_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  // A commit loop that will look at `waiting_` is running or posted.
  bool wal_is_taken_ ABSL_GUARDED_BY(mutex_) = false;
  size_t commit_loops_ ABSL_GUARDED_BY(mutex_) = 0;
  bool has_unsynced_ ABSL_GUARDED_BY(mutex_) = false;
  // The last error of an append or a flush, since the last flush that succeeded.
  absl::Status disk_failure_ ABSL_GUARDED_BY(mutex_);

  // The open head.
  std::shared_ptr<head::Head> head_ ABSL_GUARDED_BY(mutex_);
  Generation generation_ ABSL_GUARDED_BY(mutex_);
  SeriesId logged_series_ ABSL_GUARDED_BY(mutex_);
  uint64_t head_wal_bytes_ ABSL_GUARDED_BY(mutex_);
  int64_t first_write_ms_ ABSL_GUARDED_BY(mutex_);

  Mutex wal_mutex_;
  const std::unique_ptr<wal::Wal> wal_ ABSL_PT_GUARDED_BY(wal_mutex_);
  wal::WalPosition synced_ ABSL_GUARDED_BY(wal_mutex_);
  std::vector<std::string_view> records_ ABSL_GUARDED_BY(wal_mutex_);
  std::atomic<uint64_t> wal_bytes_;

  // A commit loop takes this before it clears wal_is_taken_, so groups are applied in WAL order.
  Mutex apply_mutex_ ABSL_ACQUIRED_BEFORE(mutex_);
  WalRecord decoded_ ABSL_GUARDED_BY(apply_mutex_);
};

}  // namespace millrace::db
