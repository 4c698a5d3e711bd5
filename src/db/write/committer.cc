#include "db/write/committer.h"

#include "base/log.h"
#include "base/text.h"
#include "db/catalog/store_follower.h"
#include "db/change_observer.h"
#include "db/limits/memory_guard.h"
#include "db/limits/series_burst.h"
#include "db/write/admission.h"
#include "storage/write_stats.h"

namespace millrace::db {
namespace {

constexpr uint64_t kMaxWaitingBytes = 128 << 20;
// Reached only while flushes fail.
constexpr size_t kMaxHeads = 16;
// Applying this much takes long enough to be worth waking another thread for the next sync.
constexpr size_t kOverlapBytes = 128 << 10;
constexpr size_t kMaxKeptDecodingBytes = 8 << 20;
// WAL segments that hold few or no records: the first, the last, and the recycled one.
constexpr uint64_t kSegmentsBesideRecords = 3;
// A sample-count flush needs this many samples, or bytes of samples, per series. Creating the
// series again in the next head then costs little in comparison.
constexpr uint64_t kFlushSamplesPerSeries = 1000;
constexpr uint64_t kBytesWorthASample = 4;
// A head's ration of backfill is this fraction (1/n) of its size, and at least one write.
constexpr uint64_t kRationsInAHead = 16;

}  // namespace

Committer::Committer(const DbEnvironment& environment, const DbOptions& options, Catalog& catalog,
                     DiskGuard& disk, std::unique_ptr<wal::Wal> wal, wal::WalPosition synced,
                     uint64_t replayed_bytes)
    : environment_(environment),
      options_(options),
      catalog_(catalog),
      disk_(disk),
      max_waiting_bytes_(options.memory != nullptr
                             ? std::min(kMaxWaitingBytes, options.memory->shares().wal_queue())
                             : kMaxWaitingBytes),
      head_(catalog.current()->heads.back().head),
      generation_(catalog.current()->heads.back().generation),
      logged_series_(head_->index().size()),
      head_wal_bytes_(replayed_bytes),
      first_write_ms_(catalog.current()->manifest.wal_since_ms),
      wal_(std::move(wal)),
      synced_(synced),
      wal_bytes_(wal_->disk_bytes()) {}

Committer::~Committer() {
  mutex_.lock();
  if (has_unsynced_) waiting_.emplace_back();
  UnlockAndSchedule();
  const MutexLock lock(mutex_);
  while (commit_loops_ > 0) progress_.Wait(mutex_);
}

bool Committer::HeadIsOverLimit() const {
  return head_wal_bytes_ > 0 &&
         (head_->bytes() >= options_.head_max_bytes ||
          head_wal_bytes_ >= options_.head_max_wal_bytes || head_->is_full());
}

// Whether the sample count calls for a flush, as during a backfill or with samples that compress
// badly. A flush writes one file per partition, so a head that spans many partitions needs more
// samples.
bool Committer::HeadHasEnoughSamples() const {
  const head::SampleStore& store = head_->store();
  const uint64_t samples = store.samples();
  const uint64_t bytes = store.stream_bytes();
  if (std::max(samples, bytes) < kFlushSamplesPerSeries * logged_series_) return false;
  const uint64_t span_ms = WrappingSub(store.range().max, store.range().min);
  const uint64_t files = std::clamp<uint64_t>(span_ms / (8 * kDayMs), 1, 16);
  return std::max(samples, bytes / kBytesWorthASample) / files >= options_.head_flush_samples;
}

void Committer::StartNextHead() {
  waiting_.push_back({.write = {.head = head_}, .closes = generation_});
  head_ = std::make_shared<head::Head>();
  catalog_.AddHead(++generation_, head_);
  logged_series_ = 0;
  head_wal_bytes_ = 0;
  rationed_bytes_ = 0;
}

absl::Status Committer::CheckRoom(std::span<const HeadEntry> heads, bool over_limit) const {
  bool heads_are_full = heads.size() > kMaxHeads || (over_limit && heads.size() > 2);
  if (const MemoryGuard* const memory = options_.memory) {
    MR_TRY(memory->AdmitWrite());
    if (heads.size() > 1) {
      uint64_t bytes = 0;
      for (const HeadEntry& entry : heads) bytes += entry.head->bytes();
      heads_are_full |=
          bytes >= memory->shares().all_heads() && bytes / 2 >= options_.head_max_bytes;
    }
  }
  if (waiting_bytes_ > max_waiting_bytes_)
    return absl::UnavailableError("writes arrive faster than the WAL takes them");
  if (!heads_are_full) return absl::OkStatus();
  return absl::UnavailableError(
      "the head is full, and the ones before it are not yet flushed "
      "(--storage.tsdb.head-max-bytes, --memory.limit)");
}

// Each cause ends by itself: the WAL takes its queue, or a flush that is running or due finishes.
bool Committer::RoomIsShort(size_t heads) const {
  if (waiting_bytes_ > max_waiting_bytes_ / 2) return true;
  const MemoryGuard* const memory = options_.memory;
  if (heads == 1) return memory != nullptr && memory->WantsFlush(head_->bytes());
  return heads > 2 || head_->bytes() >= options_.head_max_bytes / 2 ||
         head_wal_bytes_ > options_.head_max_wal_bytes / 2 || head_->is_full() ||
         (memory != nullptr && memory->spare_bytes() == 0);
}

bool Committer::RationIsSpent() const {
  uint64_t head_bytes = std::min(options_.head_max_bytes, options_.head_max_wal_bytes);
  if (options_.memory != nullptr)
    head_bytes = std::min(head_bytes, options_.memory->shares().one_head());
  return rationed_bytes_ > head_bytes / kRationsInAHead;
}

// A backfill never closes a head while another waits for its flush. That room is for live writes.
absl::Status Committer::CheckRoomForBackfill(size_t heads, bool over_limit) const {
  if (waiting_bytes_ > max_waiting_bytes_ / 2)
    return storage::BackfillMustWait("old samples must wait for the WAL; live writes come first");
  if (heads == 1 || !(over_limit || RationIsSpent())) return absl::OkStatus();
  return storage::BackfillMustWait(
      "old samples must wait for a flush; live writes come first "
      "(--storage.tsdb.head-max-bytes, --memory.limit)");
}

absl::Status Committer::Admit(const storage::WriteBatch& batch, Write& write) {
  MR_TRY(disk_.AdmitWrite());
  mutex_.lock();
  absl::Status admitted = ChooseHead(batch, write);
  UnlockAndSchedule();
  return admitted;
}

// Starts the next head if the open one is due for a flush.
absl::Status Committer::ChooseHead(const storage::WriteBatch& batch, Write& write) {
  const std::shared_ptr<const Version> version = catalog_.current();
  const size_t heads = version->heads.size();
  const bool over_limit = HeadIsOverLimit();
  absl::Status room = CheckRoom(version->heads, over_limit);
  const bool is_full = !room.ok();
  const bool is_short = RoomIsShort(heads);
  const bool is_backfill = is_short && IsBackfill(batch, environment_.clock.NowMs());
  const std::string bursting =
      is_short && !is_backfill ? FindBurstingTenant(batch, version->heads) : "";
  write.is_rationed = is_backfill || !bursting.empty();
  if (!is_full && write.is_rationed) room = CheckRoomForBackfill(heads, over_limit);
  if (!bursting.empty() && storage::IsBackfillWait(room)) {
    room = storage::TenantMustWait(Cat("new series of the tenant ", Quote(bursting.substr(0, 150)),
                                       " must wait for room in the head (--memory.limit)"));
  }
  if (!room.ok()) {
    if (!disk_failure_.ok() && heads > 1) {
      return absl::UnavailableError(
          Cat("earlier writes cannot be flushed: ", WithDiskFullHelp(disk_failure_).message()));
    }
    if (is_full) options_.metrics->memory_rejections.Add();
    return room;
  }
  if (over_limit || (heads == 1 && HeadHasEnoughSamples())) {
    StartNextHead();
  } else if (write.is_rationed && RationIsSpent()) {
    // Memory is short, and a backfill could use up the rest before Tick() closes the head.
    StartNextHead();
    options_.metrics->early_flushes.Add();
  }
  write.head = head_;
  return absl::OkStatus();
}

bool Committer::Submit(Write& write) {
  mutex_.lock();
  if (write.head != head_) {
    mutex_.unlock();
    return false;
  }
  const SeriesId series = head_->index().size();
  EncodeRecordSeries(generation_, head_->index(), std::exchange(logged_series_, series), series,
                     write.record);
  if (head_wal_bytes_ == 0) first_write_ms_ = environment_.clock.NowMs();
  head_wal_bytes_ += write.record.size();
  if (write.is_rationed) rationed_bytes_ += write.record.size();
  waiting_bytes_ += write.record.size();
  has_unsynced_ = options_.sync == SyncMode::kInterval;
  waiting_.push_back({std::move(write)});
  UnlockAndSchedule();
  return true;
}

Generation Committer::CloseHead() {
  mutex_.lock();
  if (head_wal_bytes_ > 0) StartNextHead();
  const Generation closed = generation_ - 1;
  UnlockAndSchedule();
  const auto is_settled = [closed](const HeadEntry& entry) {
    return entry.generation > closed || entry.sealed_at.has_value();
  };
  const MutexLock lock(mutex_);
  while (!std::ranges::all_of(catalog_.current()->heads, is_settled)) progress_.Wait(mutex_);
  return closed;
}

void Committer::Tick() {
  mutex_.lock();
  const int64_t now_ms = environment_.clock.NowMs();
  first_write_ms_ = std::min(first_write_ms_, now_ms);  // The clock may have been set back.
  // Each sync pads the WAL to a page, so small writes take far more disk space than their records.
  const bool wal_is_long =
      wal_bytes_ >=
      options_.head_max_wal_bytes + kSegmentsBesideRecords * options_.wal.max_segment_bytes;
  // On a full disk a flush frees the WAL, which is many times the size of the block.
  const bool is_due = now_ms >= SaturatingAdd(first_write_ms_, options_.head_max_age_ms) ||
                      HeadIsOverLimit() || wal_is_long || disk_.is_low();
  const bool is_early =
      !is_due && options_.memory != nullptr && options_.memory->WantsFlush(head_->bytes());
  if (head_wal_bytes_ > 0 && (is_due || is_early) && catalog_.current()->heads.size() == 1) {
    StartNextHead();
    if (is_early) options_.metrics->early_flushes.Add();
  }
  if (std::exchange(has_unsynced_, false)) waiting_.emplace_back();
  UnlockAndSchedule();
}

void Committer::RecordFlushResult(const absl::Status& outcome) {
  const MutexLock lock(mutex_);
  disk_failure_ = outcome;
}

absl::StatusOr<wal::WalPosition> Committer::StartFreshSegment() {
  const MutexLock lock(wal_mutex_);
  absl::StatusOr<wal::WalPosition> start = wal_->StartFreshSegment();
  wal_bytes_ = wal_->disk_bytes();
  return start;
}

absl::Status Committer::ReleaseWal(wal::WalPosition before) {
  const MutexLock lock(wal_mutex_);
  absl::Status released = wal_->Release(before, /*recycle=*/!disk_.is_low());
  wal_bytes_ = wal_->disk_bytes();
  return released;
}

void Committer::UnlockAndSchedule() {
  const bool must_start = !waiting_.empty() && !std::exchange(wal_is_taken_, true);
  if (must_start) ++commit_loops_;
  mutex_.unlock();
  if (must_start) environment_.commits.Post([this] { RunCommitLoop(); });
}

// A group stops at a marker that closes a head, so that the WAL position after the group separates
// that head's records from the next head's.
size_t Committer::TakeGroup(std::vector<Entry>& group) {
  size_t bytes = 0;
  while (!waiting_.empty() && (group.empty() || group.back().closes == 0)) {
    group.push_back(std::move(waiting_.front()));
    waiting_.pop_front();
    bytes += group.back().write.record.size();
  }
  waiting_bytes_ -= bytes;
  return bytes;
}

absl::Status Committer::AppendToWal(std::span<const Entry> group, wal::WalPosition& synced) {
  const MutexLock lock(wal_mutex_);
  records_.clear();
  for (const Entry& entry : group) {
    if (entry.is_write()) records_.push_back(entry.write.record.view());
  }
  const bool sync = options_.sync == SyncMode::kAlways || records_.size() < group.size();
  const auto began = std::chrono::steady_clock::now();
  const absl::StatusOr<wal::WalPosition> end = wal_->Append(records_, sync);
  if (sync) options_.metrics->wal_syncs.ObserveSince(began);
  if (!end.ok()) options_.metrics->wal_failures.Add();
  // Invalidates what the failed append left, so that a rejected write is not replayed after a
  // restart.
  if (!end.ok()) wal_->Append({}, /*sync=*/true).IgnoreError();
  if (end.ok() && sync) synced_ = *end;
  synced = synced_;
  if (wal_bytes_.exchange(wal_->disk_bytes()) != wal_->disk_bytes() || !end.ok()) disk_.Refresh();
  return end.status();
}

// After a failed append, the WAL may lack the labels of series that queued records refer to. So all
// queued writes fail too, and later writes go to a new head, whose records depend on no earlier
// ones.
void Committer::AbandonHead(std::vector<Entry>& group) {
  if (head_wal_bytes_ > 0) StartNextHead();
  std::ranges::move(waiting_, std::back_inserter(group));
  waiting_.clear();
  waiting_bytes_ = 0;
  has_unsynced_ = options_.sync == SyncMode::kInterval;
}

void Committer::Finish(std::span<Entry> group, const absl::Status& logged,
                       wal::WalPosition synced) {
  // A head knows the order of its own samples only. The minute allows for clients' queues.
  const Timestamp reached =
      std::min(catalog_.current()->newest_sample(), environment_.clock.NowMs());
  const Timestamp late_before = SaturatingAdd(reached, -kMinuteMs);
  for (Entry& entry : group) {
    Write& write = entry.write;
    StoreFollower* const follower = logged.ok() ? options_.follower : nullptr;
    if (follower != nullptr && !entry.is_write()) follower->Synced();
    if (entry.closes != 0) {
      write.head->Seal();
      catalog_.MarkSealed(entry.closes, synced);
      options_.on_flush_due();
    } else if (entry.is_write() && logged.ok()) {
      MR_CHECK(decoded_.Decode(write.record.view()).ok());
      if (follower != nullptr)
        follower->Logged(decoded_.generation, write.record.view(),
                         options_.sync == SyncMode::kAlways);
      const uint64_t counted = write.head->store().late_samples();
      write.head->Apply(decoded_.rows, decoded_.packed_metadata, late_before);
      write.result.late = write.head->store().late_samples() - counted;
      if (write.observer != nullptr) write.observer->AfterWrite(decoded_.rows, write.head->index());
      write.done(std::move(write.result));
    } else if (entry.is_write()) {
      write.done({.status = WithDiskFullHelp(logged)});
    }
  }
  if (decoded_.rows.capacity_bytes() > kMaxKeptDecodingBytes) decoded_ = {};
}

void Committer::RunCommitLoop() {
  std::vector<Entry> group;
  const MutexLock lock(mutex_);
  bool has_wal = true;
  while (has_wal && !waiting_.empty()) {
    const size_t bytes = TakeGroup(group);
    mutex_.unlock();
    wal::WalPosition synced;
    const absl::Status logged = AppendToWal(group, synced);
    {
      const MutexLock applying(apply_mutex_);
      if (!logged.ok()) {
        Log(LogLevel::kError, "the WAL failed; its waiting writes are rejected", {{"err", logged}});
        const MutexLock failing(mutex_);
        disk_failure_ = logged;
        AbandonHead(group);
      } else if (bytes >= kOverlapBytes && environment_.commits.concurrency() > 1) {
        mutex_.lock();
        has_wal = wal_is_taken_ = false;
        UnlockAndSchedule();
      }
      Finish(group, logged, synced);
    }
    group.clear();
    mutex_.lock();
    progress_.NotifyAll();
  }
  if (has_wal) wal_is_taken_ = false;
  --commit_loops_;
  progress_.NotifyAll();
}

}  // namespace millrace::db
