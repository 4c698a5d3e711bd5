#include "db/write/committer.h"

#include "base/log.h"
#include "base/text.h"
#include "db/catalog/store_follower.h"
#include "db/limits/memory_guard.h"
#include "db/limits/series_burst.h"
#include "db/write/admission.h"
#include "io/files.h"
#include "storage/write_stats.h"

namespace millrace::db {
namespace {

constexpr uint64_t kMaxWaitingBytes = 128 << 20;
// Reached only while flushes fail.
constexpr size_t kMaxHeads = 16;
// Applying this much takes long enough to be worth waking another thread for the next sync.
constexpr size_t kOverlapBytes = 128 << 10;
// Spelling out this many new series takes longer than taking the lock again.
constexpr SeriesId kSeriesWorthUnlocking = 4;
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
                     DiskGuard& disk, HeadImages& images, std::unique_ptr<wal::Wal> wal,
                     wal::WalPosition synced)
    : environment_(environment),
      options_(options),
      catalog_(catalog),
      disk_(disk),
      images_(images),
      max_waiting_bytes_(options.memory != nullptr
                             ? std::min(kMaxWaitingBytes, options.memory->shares().wal_queue())
                             : kMaxWaitingBytes),
      open_{catalog.current()->heads.back().generation, catalog.current()->heads.back().head},
      first_write_ms_(catalog.current()->manifest.wal_since_ms),
      wal_(std::move(wal)),
      synced_(synced),
      wal_bytes_(wal_->disk_bytes()),
      applier_(environment.commits, options) {}

Committer::~Committer() {
  mutex_.lock();
  if (has_unsynced_) waiting_.emplace_back();
  UnlockAndSchedule();
  const MutexLock lock(mutex_);
  while (commit_loops_ > 0) progress_.Wait(mutex_);
}

void Committer::StartFollower() {
  const MutexLock applying(apply_mutex_);
  follower_ = options_.follower;
  for (const auto& [generation, record] : std::exchange(unfollowed_, {}))
    follower_->Logged(generation, record, /*is_synced=*/true);
}

void Committer::FinishReplay(std::vector<LoggedHead> heads, bool last_may_stay_open) {
  const MutexLock lock(mutex_);
  is_replaying_ = false;
  std::vector<HeadEntry> entries;
  entries.reserve(heads.size());
  for (const LoggedHead& logged : heads)
    entries.push_back({logged.generation, logged.head, logged.end});
  if (heads.empty()) return;
  if (last_may_stay_open && bytes_during_replay_ == 0) {
    open_ = std::move(heads.back());
    entries.back().sealed_at.reset();
  } else {
    entries.back().head->Seal();
  }
  catalog_.AddReplayedHeads(std::move(entries));
}

bool Committer::HeadIsOverLimit() const {
  return open_.bytes > 0 && (open_.head->bytes() >= options_.head_max_bytes ||
                             open_.bytes >= options_.head_max_wal_bytes || open_.head->is_full());
}

// Whether the sample count calls for a flush, as during a backfill or with samples that compress
// badly. A flush writes one file per partition, so a head that spans many partitions needs more
// samples.
bool Committer::HeadHasEnoughSamples() const {
  const head::SampleStore& store = open_.head->store();
  const uint64_t samples = store.samples();
  const uint64_t bytes = store.stream_bytes();
  if (std::max(samples, bytes) < kFlushSamplesPerSeries * open_.series) return false;
  const uint64_t span_ms = WrappingSub(store.range().max, store.range().min);
  const uint64_t files = std::clamp<uint64_t>(span_ms / (8 * kDayMs), 1, 16);
  return std::max(samples, bytes / kBytesWorthASample) / files >= options_.head_flush_samples;
}

void Committer::StartNextHead() {
  waiting_.push_back({.write = {.head = open_.head}, .closes = open_.generation});
  open_ = {open_.generation + 1, std::make_shared<head::Head>()};
  catalog_.AddHead(open_.generation, open_.head);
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
  if (heads == 1) return memory != nullptr && memory->WantsFlush(open_.head->bytes());
  return heads > 2 || open_.head->bytes() >= options_.head_max_bytes / 2 ||
         open_.bytes > options_.head_max_wal_bytes / 2 || open_.head->is_full() ||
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
  if (is_replaying_ && bytes_during_replay_ > max_waiting_bytes_) return MustWaitForReplay();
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
  write.head = open_.head;
  return absl::OkStatus();
}

void Committer::CountBytes(const Write& write, size_t bytes) {
  waiting_bytes_ += bytes;
  if (is_replaying_) bytes_during_replay_ += bytes;
  if (write.head != open_.head) return;
  open_.bytes += bytes;
  if (write.is_rationed) rationed_bytes_ += bytes;
}

bool Committer::Submit(Write& write) {
  mutex_.lock();
  if (write.head != open_.head) {
    mutex_.unlock();
    return false;
  }
  if (open_.bytes == 0) first_write_ms_ = environment_.clock.NowMs();
  ++open_.records;
  const size_t body_bytes = write.record.size();
  CountBytes(write, body_bytes);
  const index::SeriesIndex& index = open_.head->index();
  const SeriesId end = index.size();
  const SeriesId first = std::exchange(open_.series, end);
  waiting_.push_back({.write = std::move(write),
                      .generation = open_.generation,
                      .is_unfinished = end - first >= kSeriesWorthUnlocking});
  Entry& entry = waiting_.back();
  has_unsynced_ = options_.sync == SyncMode::kInterval;
  if (is_replaying_ && has_unsynced_) waiting_.emplace_back();  // Nobody calls Tick() yet.

  const auto add_series = [&] {
    EncodeRecordSeries(entry.generation, index, first, end, entry.write.record);
  };
  if (entry.is_unfinished) {
    mutex_.unlock();
    add_series();
    mutex_.lock();
  } else {
    add_series();
  }
  CountBytes(entry.write, entry.write.record.size() - body_bytes);
  if (std::exchange(entry.is_unfinished, false)) progress_.NotifyAll();
  UnlockAndSchedule();
  return true;
}

Generation Committer::CloseHead() {
  mutex_.lock();
  if (open_.bytes > 0) StartNextHead();
  const Generation closed = open_.generation - 1;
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
      !is_due && options_.memory != nullptr && options_.memory->WantsFlush(open_.head->bytes());
  if (open_.bytes > 0 && (is_due || is_early) && catalog_.current()->heads.size() == 1) {
    StartNextHead();
    if (is_early) options_.metrics->early_flushes.Add();
  }
  if (std::exchange(has_unsynced_, false)) waiting_.emplace_back();
  UnlockAndSchedule();
}

std::optional<CapturedHead> Committer::CaptureHeadIfDue() {
  mutex_.lock();
  const uint64_t head_bytes = open_.head->bytes();
  const bool has_room =
      disk_.SpareBytes() / 2 > head_bytes &&
      (options_.memory == nullptr || options_.memory->spare_bytes() > head_bytes / 2);
  if (!has_room ||
      open_.bytes - open_.imaged_bytes <=
          std::max(options_.head_image_wal_bytes, head_bytes / options_.head_image_ratio)) {
    mutex_.unlock();
    return std::nullopt;
  }
  open_.imaged_bytes = open_.bytes;  // Less the labels of unfinished entries, which does no harm.
  CaptureRequest request = {{open_}};
  waiting_.push_back({.capture = &request});
  UnlockAndSchedule();
  const MutexLock lock(mutex_);
  while (!request.is_finished) progress_.Wait(mutex_);
  if (!request.is_captured) return std::nullopt;
  return std::move(request.captured);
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
  const MutexLock releasing(release_mutex_);
  absl::Status released = images_.RemoveBefore(catalog_.current()->manifest.first_generation);
  wal_mutex_.lock();
  const std::vector<std::string> files = wal_->ReleasedFiles(before);
  wal_mutex_.unlock();
  for (const std::string& path : files) released.Update(io::RemoveIfPresent(environment_.fs, path));
  if (!files.empty()) released.Update(environment_.fs.SyncDir(io::JoinPath(options_.dir, kWalDir)));
  const MutexLock lock(wal_mutex_);
  released.Update(wal_->Release(before, /*recycle=*/!disk_.is_low()));
  wal_bytes_ = wal_->disk_bytes();
  return released;
}

void Committer::UnlockAndSchedule() {
  const bool must_start = NextIsReady() && !std::exchange(wal_is_taken_, true);
  if (must_start) ++commit_loops_;
  mutex_.unlock();
  if (must_start) environment_.commits.Post([this] { RunCommitLoop(); });
}

// A group stops at a marker that closes a head, so that the WAL position after the group separates
// that head's records from the next head's. The same goes for a capture.
size_t Committer::TakeGroup(std::vector<Entry>& group) {
  size_t bytes = 0;
  while (NextIsReady() && (group.empty() || !group.back().ends_group())) {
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
  if (open_.bytes > 0) StartNextHead();
  for (size_t left = waiting_.size(); left > 0; --left) {
    while (!NextIsReady()) progress_.Wait(mutex_);
    waiting_bytes_ -= waiting_.front().write.record.size();
    group.push_back(std::move(waiting_.front()));
    waiting_.pop_front();
  }
  has_unsynced_ = options_.sync == SyncMode::kInterval;
}

void Committer::TellFollower(std::span<const Entry> group) {
  if (options_.follower == nullptr) return;
  for (const Entry& entry : group) {
    const std::string_view record = entry.write.record.view();
    if (follower_ == nullptr) {
      if (entry.is_write()) unfollowed_.emplace_back(entry.generation, record);
    } else if (entry.is_write()) {
      follower_->Logged(entry.generation, record, options_.sync == SyncMode::kAlways);
    } else {
      follower_->Synced();
    }
  }
}

// All writes of a group go to one head. Returns what Applier::Apply() does.
std::chrono::nanoseconds Committer::ApplyWrites(std::span<Entry> group) {
  std::vector<Applier::Write> writes;
  head::Head* head = nullptr;
  for (Entry& entry : group) {
    if (!entry.is_write()) continue;
    head = entry.write.head.get();
    writes.push_back({entry.write.record.view(), entry.write.observer, &entry.write.result});
  }
  if (head == nullptr) return {};
  options_.metrics->serial_series.Add(head->TakeSerialTime());
  // A head knows the order of its own samples only. The minute allows for clients' queues.
  const Timestamp reached =
      std::min(catalog_.current()->newest_sample(), environment_.clock.NowMs());
  return applier_.Apply(writes, *head, SaturatingAdd(reached, -kMinuteMs));
}

// Serves the markers, and fails the writes if the WAL has failed.
void Committer::Settle(std::span<Entry> group, const absl::Status& logged,
                       wal::WalPosition synced) {
  for (Entry& entry : group) {
    if (entry.closes != 0) {
      entry.write.head->Seal();
      catalog_.MarkSealed(entry.closes, synced);
      options_.on_flush_due();
    } else if (CaptureRequest* const request = entry.capture) {
      CapturedHead& captured = request->captured;
      captured.logged.end = synced;
      request->is_captured = logged.ok();
      if (logged.ok()) captured.logged.head->Capture(captured.image);
      request->is_finished = true;
    } else if (entry.is_write() && !logged.ok()) {
      entry.write.result = {.status = WithDiskFullHelp(logged)};
    }
  }
}

void Committer::RunCommitLoop() {
  std::vector<Entry> group;
  const MutexLock lock(mutex_);
  bool has_wal = true;
  while (has_wal && NextIsReady()) {
    const size_t bytes = TakeGroup(group);
    mutex_.unlock();
    wal::WalPosition synced;
    const std::chrono::nanoseconds began = ThreadCpuTime();
    const absl::Status logged = AppendToWal(group, synced);
    const std::chrono::nanoseconds appended = ThreadCpuTime();
    options_.metrics->serial_wal.Add(appended - began);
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
      std::chrono::nanoseconds shared(0);
      if (logged.ok()) {
        TellFollower(group);
        shared = ApplyWrites(group);
      }
      Settle(group, logged, synced);
      options_.metrics->serial_apply.Add(ThreadCpuTime() - appended - shared);
    }
    for (Entry& entry : group) {
      if (entry.is_write()) entry.write.done(std::move(entry.write.result));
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
