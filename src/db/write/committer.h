#pragma once

#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <vector>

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
  void NoteFlush(const absl::Status& outcome);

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
  using Lock = std::unique_lock<std::mutex>;

  void StartNextHead();
  bool HeadIsOverLimit() const;
  bool HeadHasEnoughSamples() const;
  absl::Status CheckRoom(std::span<const HeadEntry> heads, bool over_limit) const;
  void UnlockAndSchedule(Lock& lock);
  void RunCommitLoop();
  size_t TakeGroup(std::vector<Entry>& group);
  absl::Status AppendToWal(std::span<const Entry> group, wal::WalPosition& synced);
  void AbandonHead(std::vector<Entry>& group);
  void Finish(std::span<Entry> group, const absl::Status& logged, wal::WalPosition synced);

  const DbEnvironment environment_;
  const DbOptions& options_;
  Catalog& catalog_;
  DiskGuard& disk_;

  std::mutex mutex_;
  std::condition_variable progress_;
  std::deque<Entry> waiting_;
  size_t waiting_bytes_ = 0;
  bool wal_is_taken_ = false;  // A pump is running, or posted, that will look at `waiting_`.
  size_t commit_loops_ = 0;
  bool has_unsynced_ = false;
  absl::Status disk_failure_;  // Of an append or a flush, since the last flush that succeeded.

  // The open head.
  std::shared_ptr<head::Head> head_;
  Generation generation_;
  SeriesId logged_series_;
  uint64_t head_wal_bytes_;
  int64_t first_write_ms_;

  std::mutex wal_mutex_;
  const std::unique_ptr<wal::Wal> wal_;
  wal::WalPosition synced_;
  std::vector<std::string_view> records_;
  std::atomic<uint64_t> wal_bytes_;

  std::mutex apply_mutex_;  // Taken before the log is let go, which keeps groups in order.
  WalRecord decoded_;
};

}  // namespace millrace::db
