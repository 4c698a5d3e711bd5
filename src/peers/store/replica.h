#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <random>
#include <string>

#include "db/tools/replica_store.h"
#include "peers/store/backfill_watch.h"
#include "peers/store/delete_journal.h"
#include "peers/store/hour_digests.h"
#include "peers/store/page_merge.h"
#include "peers/store/running_work.h"
#include "peers/store/write_gate.h"
#include "peers/store/write_tally.h"

namespace millrace::peers {

// A database, with what it must remember in order to be repaired and to repair others: when samples
// were written, every delete, and its digests. It knows nothing of other nodes. While it exists,
// the clients' writes and deletes pass through it. Thread-safe.
class Replica final : private db::ReplicaHooks {
 public:
  // What a client's request needs of the peers. No lock is held.
  struct PeerCalls {
    std::function<absl::Status()> fetch_deletes;  // Before tombstones are cleaned.
    // Before and after a delete: see delete_notice.h.
    std::function<Timestamp()> read_latest_clock;
    std::function<absl::Status(const DeleteRecord&)> announce_delete;
  };

  // Call it before `db` gets a write. `db`, `options` and the environment must outlive the result.
  static absl::StatusOr<std::unique_ptr<Replica>> Open(const db::DbEnvironment& environment,
                                                       db::Db& db, const db::DbOptions& db_options,
                                                       const PeerOptions& options);
  // Only for Open().
  Replica(const db::DbEnvironment& environment, db::Db& db, const db::DbOptions& db_options,
          const PeerOptions& options, std::unique_ptr<WriteTimes> times);
  // Waits for the writes in flight. No other may begin.
  ~Replica() override;

  db::Db& db() { return db_; }
  const Clock& clock() const { return environment_.clock; }
  const PeerOptions& options() const { return options_; }
  io::FileSystem& fs() { return environment_.fs; }
  const std::string& dir() const { return dir_; }
  const DeleteJournal& journal() const { return journal_; }
  const WriteTally& tally() const { return tally_; }
  TimeRange backfilled_times() const { return backfill_.TimesAt(clock().NowMs()); }
  RunningWork& answers() { return answers_; }
  HourDigests& digests() { return digests_; }
  storage::ReadContext context() const {
    return {.cancelled = &stopped_, .memory = options_.memory, .cache_samples = false};
  }
  // See Hello::epoch.
  uint64_t epoch() const { return epoch_; }
  // Rises each time that samples are removed other than by age: by a delete, or with damage.
  uint64_t losses() const { return losses_; }

  // A state in which each sample inside `range` has its own write time. Hides what has expired.
  PinnedStore Pin(TimeRange range);

  // Stores a peer's samples, after it has taken out those of the deletes that the peer has yet to
  // apply. `their_deletes` is sorted, and was asked for before the page.
  absl::StatusOr<MergeCounts> Merge(Page& page, std::span<const DeleteId> their_deletes);
  // Call these before and after samples up to `time` arrive in any other way.
  void ExpectSamplesUntil(Timestamp time);
  void CountRepair(Timestamp time);

  // Whether it may lack samples of any age: it has been empty, or has lost a block, or has repeated
  // an old delete; and it has not been filled since. That outlasts a restart.
  bool is_incomplete() const { return is_incomplete_; }
  absl::Status SetIncomplete(bool is_incomplete);

  // Applies those of another node's deletes that have not been, and takes the lists of series that
  // it lacks. After an error, FinishDeletes() may have to complete them.
  absl::Status ApplyDeletes(std::vector<DeleteRecord> records);
  absl::Status FinishDeletes();
  // Erases the selectors of the applied deletes that `is_confirmed` accepts.
  absl::Status EraseSelectors(absl::FunctionRef<bool(DeleteId)> is_confirmed);
  // Call it before the first delete or cleaning.
  void SetPeerCalls(PeerCalls calls) { peers_ = std::move(calls); }
  // While `why` is an error, the clients' deletes fail with it.
  void RefuseDeletes(absl::Status why);

  // Replaces a damaged block of the samples, or of the records, with its sound series.
  absl::Status Salvage(db::Db& owner, const db::BlockEntry& block,
                       absl::FunctionRef<void()> before_commit);
  db::Db& records() { return times_->records(); }

  // As Db::Tick() and Db::Maintain(), for the records. Tells the database of the room that they
  // take.
  absl::Status Maintain();
  // Makes running and later work return Cancelled. Writes go on.
  void Stop();

 private:
  struct JointWrite;

  void Write(storage::WriteBatch& batch, storage::Appender::Done done,
             absl::FunctionRef<void(storage::Appender::Done)> store) override;
  absl::Status Delete(std::vector<Selector> selectors, TimeRange range) override;
  absl::Status BeforeCleanTombstones() override;
  absl::Status CleanTombstones(const storage::ReadContext& context) override;

  PinnedStore PinWithExpired();
  absl::Status ReportSize();
  absl::StatusOr<MergeCounts> MergeHeld(const Page& page, TimeRange range)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(change_mutex_);

  // These are in replica_deletes.cc.
  absl::Status DeleteForClient(DeleteRecord& record, Timestamp latest_clock);
  absl::Status ApplyPending() ABSL_EXCLUSIVE_LOCKS_REQUIRED(change_mutex_);
  absl::Status UpdateManifest() ABSL_EXCLUSIVE_LOCKS_REQUIRED(change_mutex_);
  // `scope` matches every series of the delete, and maybe others.
  absl::Status Apply(DeleteRecord record, std::span<const Selector> scope)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(change_mutex_);
  absl::Status SetSparedAside(const DeleteRecord& record, std::span<const Selector> scope,
                              TimeRange range) ABSL_EXCLUSIVE_LOCKS_REQUIRED(change_mutex_);
  // The times of what is set aside are held by the caller if `is_held`.
  absl::Status PutSparedBack(bool is_held) ABSL_EXCLUSIVE_LOCKS_REQUIRED(change_mutex_);
  void CountLoss();

  const db::DbEnvironment environment_;
  db::Db& db_;
  db::ReplicaStore& store_;
  const std::string data_dir_;
  const std::string dir_;
  const bool syncs_each_write_;
  const PeerOptions& options_;
  const std::unique_ptr<WriteTimes> times_;
  DeleteJournal journal_;
  HourDigests digests_;
  WriteGate gate_;
  WriteTally tally_;
  BackfillWatch backfill_;
  RunningWork answers_;
  PeerCalls peers_;
  Mutex incomplete_mutex_;  // Held to change the next, and its file.
  std::atomic<bool> is_incomplete_ = false;
  std::atomic<uint64_t> epoch_ = 0;
  std::atomic<uint64_t> losses_ = 0;
  std::atomic<bool> stopped_ = false;
  std::atomic<Timestamp> records_cut_at_ = kMinTime;

  // Held for each repair and delete, and for each hold of the gate.
  Mutex change_mutex_;
  std::mt19937_64 random_ ABSL_GUARDED_BY(change_mutex_);
  // The journal's changes that the manifest has.
  std::optional<uint64_t> changes_in_manifest_ ABSL_GUARDED_BY(change_mutex_);
  absl::Status delete_refusal_ ABSL_GUARDED_BY(change_mutex_);
};

}  // namespace millrace::peers
