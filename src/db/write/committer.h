#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "base/mutex.h"
#include "db/catalog/catalog.h"
#include "db/options.h"
#include "db/write/applier.h"
#include "db/write/head_images.h"

namespace millrace::db {

// The group-commit loop: it appends write records to the WAL, applies them to the head, and then
// acknowledges them. Thread-safe.
//
// Submit() only queues a record. A commit loop on the executor takes all queued records as one
// group, which shares one WAL write and one sync. It then applies them in WAL order, so a
// restart rebuilds the same samples. In interval mode the sync is left to
// Tick().
//
//   queue    A B | C D E                 C, D and E arrive while A and B are being synced
//   WAL      write A B, sync             write C D E, sync
//   head                                 apply and ack A B       apply and ack C D E
//
// After a large group, a second loop starts on the next group while the first is still applying, as
// above. After a small group the same loop does both in turn. Replies are sent under no lock.
//
// The committer also decides where one head ends. Closing a head queues a marker behind its last
// record, and sends new writes to the next head. When the loop reaches the marker, it syncs the WAL
// and seals the head, which can then be flushed.
//
// Live writes come first. Room counts as short long before they would be rejected, and from then on
// the open head takes only a small ration of backfill. The rest is rejected until a flush has made
// room. Each head brings a new ration, so a backfill advances with every flush, whatever the load.
class Committer {
 public:
  // A write with an encoded record body. Submit() adds the new series: see EncodeRecordSeries().
  struct Write {
    std::shared_ptr<head::Head> head;  // The head that the record's series ids belong to.
    ByteBuffer record;
    storage::WriteResult result;
    storage::Appender::Done done;
    ChangeObserver* observer = nullptr;
    bool is_rationed =
        false;  // It is backfill or a burst of series, and came while room was short.
  };

  // Writes go to the catalog's only head, which is empty. The WAL is durable up to `synced`.
  // Arguments passed by reference must outlive the committer.
  Committer(const DbEnvironment& environment, const DbOptions& options, Catalog& catalog,
            DiskGuard& disk, HeadImages& images, std::unique_ptr<wal::Wal> wal,
            wal::WalPosition synced);
  // Waits for the writes in flight, and syncs.
  ~Committer();

  // Tells DbOptions::follower of the records so far, and from now on of each new one.
  void StartFollower();
  // Until this call, only a queue's worth of writes is taken. If none was, and the last of `heads`
  // may stay open, writes go on in that. Otherwise all of them are sealed.
  void FinishReplay(std::vector<LoggedHead> heads, bool last_may_stay_open);

  // Gives `write` the head for `batch`, or returns why the batch is rejected for now.
  absl::Status Admit(const storage::WriteBatch& batch, Write& write);
  // Returns false, and leaves `write` as it is, if its head has been closed since.
  bool Submit(Write& write);

  // Closes the open head, unless it has had no write, and waits until all closed heads are sealed.
  // Returns the generation just before that of the head that is now open.
  Generation CloseHead();
  // Syncs what interval mode has left unsynced, and closes a head that is old.
  void Tick();

  // Waits for a sync, and captures the open head there. Returns nothing if its last capture is
  // recent enough, or the sync fails.
  std::optional<CapturedHead> CaptureHeadIfDue();

  // After a failed flush, a write that is rejected for lack of room gets that error as the cause.
  void RecordFlushResult(const absl::Status& outcome);

  // See the same calls of Wal. The images of flushed heads are released too, and count as WAL.
  absl::StatusOr<wal::WalPosition> StartFreshSegment();
  absl::Status ReleaseWal(wal::WalPosition before);
  uint64_t wal_bytes() const { return wal_bytes_ + images_.disk_bytes(); }

 private:
  struct CaptureRequest {
    CapturedHead captured;
    bool is_captured = false;
    std::atomic<bool> is_finished = false;
  };
  // Either a write, or a marker without a record. A marker asks for a sync. It also seals the head
  // of generation `closes` unless that is zero, or serves `capture` unless that is null.
  struct Entry {
    Write write;
    Generation closes = 0;
    CaptureRequest* capture = nullptr;
    Generation generation = 0;  // Of a write's head.
    // Its thread is adding the new series to the record. It keeps its place in the queue meanwhile.
    bool is_unfinished = false;

    bool ends_group() const { return closes != 0 || capture != nullptr; }
    bool is_write() const { return !write.record.empty(); }
  };

  absl::Status ChooseHead(const storage::WriteBatch& batch, Write& write)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void StartNextHead() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool HeadIsOverLimit() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool HeadHasEnoughSamples() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status CheckRoom(std::span<const HeadEntry> heads, bool over_limit) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool RoomIsShort(size_t heads) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status CheckRoomForBackfill(size_t heads, bool over_limit) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool RationIsSpent() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void CountBytes(const Write& write, size_t bytes) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool NextIsReady() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return !waiting_.empty() && !waiting_.front().is_unfinished;
  }
  // Posts a commit loop if entries wait and no loop will take them.
  void UnlockAndSchedule() ABSL_UNLOCK_FUNCTION(mutex_);
  void RunCommitLoop();
  size_t TakeGroup(std::vector<Entry>& group) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status AppendToWal(std::span<const Entry> group, wal::WalPosition& synced)
      ABSL_LOCKS_EXCLUDED(mutex_, apply_mutex_);
  void AbandonHead(std::vector<Entry>& group) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void TellFollower(std::span<const Entry> group) ABSL_EXCLUSIVE_LOCKS_REQUIRED(apply_mutex_);
  std::chrono::nanoseconds ApplyWrites(std::span<Entry> group)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(apply_mutex_);
  void Settle(std::span<Entry> group, const absl::Status& logged, wal::WalPosition synced)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(apply_mutex_);

  const DbEnvironment environment_;
  const DbOptions& options_;
  Catalog& catalog_;
  DiskGuard& disk_;
  HeadImages& images_;
  const uint64_t max_waiting_bytes_;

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

  bool is_replaying_ ABSL_GUARDED_BY(mutex_) = true;
  uint64_t bytes_during_replay_ ABSL_GUARDED_BY(mutex_) = 0;

  LoggedHead open_ ABSL_GUARDED_BY(mutex_);
  uint64_t rationed_bytes_ ABSL_GUARDED_BY(mutex_) = 0;  // A part of `open_.bytes`.
  int64_t first_write_ms_ ABSL_GUARDED_BY(mutex_);

  Mutex release_mutex_ ABSL_ACQUIRED_BEFORE(wal_mutex_);
  Mutex wal_mutex_;
  const std::unique_ptr<wal::Wal> wal_ ABSL_PT_GUARDED_BY(wal_mutex_);
  wal::WalPosition synced_ ABSL_GUARDED_BY(wal_mutex_);
  std::vector<std::string_view> records_ ABSL_GUARDED_BY(wal_mutex_);
  std::atomic<uint64_t> wal_bytes_;

  // A commit loop takes this before it clears wal_is_taken_, so groups are applied in WAL order.
  Mutex apply_mutex_ ABSL_ACQUIRED_BEFORE(mutex_);
  Applier applier_ ABSL_GUARDED_BY(apply_mutex_);
  StoreFollower* follower_ ABSL_GUARDED_BY(apply_mutex_) = nullptr;
  // The records that wait for StartFollower(). All are synced.
  std::vector<std::pair<Generation, std::string>> unfollowed_ ABSL_GUARDED_BY(apply_mutex_);
};

}  // namespace millrace::db
