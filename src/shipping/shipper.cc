#include "shipping/shipper.h"

#include <algorithm>
#include <atomic>

#include "base/log.h"
#include "base/text.h"
#include "db/catalog/catalog.h"
#include "shipping/block_uploader.h"
#include "shipping/io_mutex.h"
#include "shipping/join.h"
#include "shipping/parallel.h"
#include "shipping/publisher.h"
#include "shipping/sweep.h"

namespace millrace::shipping {
namespace {

constexpr int64_t kRetryMs = 3 * kSecondMs;
constexpr int64_t kIntervalsBeforeFirstSweep = 20;
// A sweep lists the whole log, so the longer that is, the rarer they are.
constexpr int64_t kSweepsInAGracePeriod = 7;
// A restore or a query that is under way needs its objects for a while.
constexpr int64_t kLeastGraceMs = kHourMs;

// Says when periodic work is due. A clock that is set back makes it so.
class Pause {
 public:
  void Start(int64_t now_ms, int64_t length_ms) { span_ = {now_ms, now_ms + length_ms - 1}; }
  bool IsOver(int64_t now_ms) const { return now_ms < span_.min || now_ms > span_.max; }

 private:
  TimeRange span_ = TimeRange::Empty();
};

absl::Status GaveUpWaiting(const objstore::CallContext& context) {
  return Annotate(context.Check(), "waiting for an upload that is under way");
}

class BucketShipper final : public Shipper {
 public:
  BucketShipper(const ShippingEnvironment& environment, ShippingOptions options)
      : environment_(environment), options_(std::move(options)) {}

  absl::Status Join() override {
    MR_ASSIGN(std::unique_ptr<LogWriter> log, JoinBucket(environment_, options_));
    if (const auto& confirmed = log->membership().confirmed) {
      MR_ASSIGN(db::Manifest manifest,
                db::DecodeManifest(confirmed->manifest, db::kBucketStateName));
      for (const db::BlockEntry& block : manifest.blocks) options_.on_block_shipped(block.name);
      uploader_.Assume(manifest);
      backlog_.Resume(confirmed->point, confirmed->id.time_ms, std::move(manifest));
    }
    const IoLock lock(ship_mutex_);
    publisher_ =
        std::make_unique<Publisher>(environment_, options_, std::move(log), backlog_, sent_bytes_);
    ship_pause_.Start(Now(), options_.interval_ms);
    Show(absl::OkStatus());
    return absl::OkStatus();
  }

  void Replayed(db::Generation generation, std::string_view record) override {
    backlog_.Replayed(generation, record);
  }
  bool SkipReplayed(db::Generation generation, uint64_t records) override {
    return backlog_.SkipReplayed({generation, records});
  }
  void Opened(db::Catalog& catalog, const std::string& store_id) override {
    const std::shared_ptr<const db::Version> version = catalog.current();
    {
      const IoLock uploading(upload_mutex_);
      catalog_ = &catalog;
      sweep_pause_.Start(Now(), kIntervalsBeforeFirstSweep * options_.interval_ms);
      const MutexLock lock(state_mutex_);
      manifest_ = version->manifest;
    }
    backlog_.Opened(version->manifest, store_id);
    options_.on_ship_due();
  }
  void Logged(db::Generation generation, std::string_view record, bool is_synced) override {
    backlog_.Logged(generation, record, is_synced);
  }
  void Synced() override { backlog_.Synced(); }
  void Committed(const db::Manifest& manifest, std::span<const db::Tombstone> added) override {
    backlog_.Committed(manifest, added);
    const MutexLock lock(state_mutex_);
    manifest_ = manifest;
  }

  absl::Status CheckIsWriter() const override {
    if (!is_refusing_) return absl::OkStatus();
    const MutexLock lock(state_mutex_);
    return refusal_;
  }
  std::string writer_tag() const override { return Cat(absl::Hex(options_.tag, absl::kZeroPad16)); }

  absl::Status Ship(const objstore::CallContext& context) override {
    const IoLock lock(ship_mutex_);
    if (publisher_ == nullptr || publisher_->log().standing() == LogWriter::Standing::kReplaced)
      return absl::OkStatus();
    if (!ship_pause_.IsOver(Now()) && (has_failed_ || !backlog_.progress().is_urgent))
      return absl::OkStatus();
    return Publish({}, context);
  }

  absl::Status Upload(db::Db& db, const objstore::CallContext& context) override {
    const IoLock lock(upload_mutex_);
    if (!is_shipping_ || !upload_pause_.IsOver(Now())) return absl::OkStatus();
    absl::Status status = FlushAndUpload(db, context);
    if (!status.ok()) {
      upload_pause_.Start(Now(), kRetryMs);
    } else if (sweep_pause_.IsOver(Now()) && !backlog_.progress().has_gap) {
      status = Sweep(/*purged=*/std::nullopt, context);
      const int64_t usual_ms =
          std::clamp(options_.grace_ms / kSweepsInAGracePeriod, kHourMs, 7 * kDayMs);
      sweep_pause_.Start(Now(), status.ok() ? usual_ms : kHourMs);
    }
    if (!status.ok() && !absl::IsCancelled(status)) failures_.Add();
    const MutexLock showing(state_mutex_);
    upload_error_ = status;
    return status;
  }

  absl::Status Purge(db::TombstoneId last, const storage::ReadContext& read) override {
    const objstore::CallContext context = {read.deadline, read.cancelled};
    absl::Status status = UploadAndSweep(last, context);
    if (status.ok()) return status;
    return absl::UnavailableError(
        Cat("the bucket may still hold deleted data; send the request again: ", status.message()));
  }

  absl::Status CatchUp(db::Db& db, const objstore::CallContext& context) override {
    if (!upload_mutex_.LockWithin(context)) return GaveUpWaiting(context);
    const IoLock lock(upload_mutex_, std::adopt_lock);
    const Backlog::Progress progress = backlog_.progress();
    if (!progress.has_gap && !progress.has_copies) return absl::OkStatus();
    MR_TRY(EnsureClaim(context));
    return FlushAndUpload(db, context);
  }

  absl::Status Finish(const objstore::CallContext& context) override {
    const IoLock lock(ship_mutex_);
    if (publisher_ == nullptr) return absl::OkStatus();
    absl::Status status = Publish({.confirms = true, .is_last = true}, context);
    publisher_.reset();
    MR_TRY(CheckIsWriter());
    if (!backlog_.progress().is_behind && !is_bucket_lost_) return absl::OkStatus();
    if (status.ok()) status = absl::UnavailableError("some blocks are not uploaded yet");
    return Annotate(
        status, Cat("only ", options_.dir, " has the newest data; keep it, and start on it again"));
  }

  ShippingState state() const override {
    using Phase = ShippingState::Phase;
    const Backlog::Progress progress = backlog_.progress();
    const MutexLock lock(state_mutex_);
    absl::Status error = refusal_;
    error.Update(ship_error_);
    error.Update(upload_error_);
    ShippingState state = {.error = std::string(error.message()),
                           .lag_ms = progress.lag_ms,
                           .last_point_ms = last_point_ms_,
                           .oldest_point_ms = oldest_point_ms_};
    if (!manifest_) return state;
    state.phase = progress.has_gap ? Phase::kCatchingUp : Phase::kShipping;
    if (!error.ok()) state.phase = refusal_.ok() ? Phase::kFailing : Phase::kReplaced;
    state.blocks = manifest_->blocks.size();
    for (const db::BlockEntry& block : manifest_->blocks) state.block_bytes += block.stats.bytes;
    const BlockUploader::Pending pending = uploader_.CountPending(*manifest_);
    state.pending_blocks = pending.blocks;
    state.pending_bytes = pending.bytes;
    return state;
  }

 private:
  int64_t Now() const { return environment_.clock.NowMs(); }

  absl::Status Publish(const Publisher::Request& request, const objstore::CallContext& context)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(ship_mutex_) {
    const int64_t began_ms = Now();
    absl::Status status = publisher_->Publish(request, context);
    if (absl::IsCancelled(status)) return status;
    has_failed_ = !status.ok();
    ship_pause_.Start(
        began_ms, has_failed_ ? std::min(kRetryMs, options_.interval_ms) : options_.interval_ms);
    if (has_failed_) failures_.Add();
    Show(status);
    return status;
  }

  // Copies what other threads may ask for, so that they need not wait for a request.
  void Show(const absl::Status& outcome) ABSL_EXCLUSIVE_LOCKS_REQUIRED(ship_mutex_) {
    const LogWriter& log = publisher_->log();
    is_shipping_ = outcome.ok() && log.standing() == LogWriter::Standing::kWriter;
    // With that code, objstore says that the bucket itself is gone. Only a success disproves a
    // loss.
    is_bucket_lost_ = !outcome.ok() && (is_bucket_lost_ || log.has_lost_store() ||
                                        absl::IsFailedPrecondition(outcome));
    options_.on_bucket_lost(is_bucket_lost_);
    const MutexLock lock(state_mutex_);
    ship_error_ = outcome;
    refusal_ = log.Refusal();
    is_refusing_ = !refusal_.ok();
    if (const auto& newest = publisher_->newest()) last_point_ms_ = newest->id.time_ms;
    oldest_point_ms_ = publisher_->oldest().time_ms;
  }

  absl::Status EnsureClaim(const objstore::CallContext& context) {
    if (!ship_mutex_.LockWithin(context)) return GaveUpWaiting(context);
    const IoLock lock(ship_mutex_, std::adopt_lock);
    if (publisher_->log().standing() == LogWriter::Standing::kWriter) return absl::OkStatus();
    return Publish({}, context);
  }

  absl::Status UploadAndSweep(db::TombstoneId purged, const objstore::CallContext& context) {
    if (!upload_mutex_.LockWithin(context)) return GaveUpWaiting(context);
    const IoLock lock(upload_mutex_, std::adopt_lock);
    MR_TRY(EnsureClaim(context));
    MR_TRY(UploadBlocks(context));
    return Sweep(purged, context);
  }

  absl::Status FlushAndUpload(db::Db& db, const objstore::CallContext& context)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(upload_mutex_) {
    if (backlog_.progress().needs_flush) MR_TRY(db.Flush());
    return UploadBlocks(context);
  }

  absl::Status UploadBlocks(const objstore::CallContext& context)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(upload_mutex_) {
    const uint64_t commits = backlog_.progress().commits;
    if (commits == uploaded_commits_) return absl::OkStatus();
    db::Version version = *catalog_->current();
    version.heads.clear();  // A long upload must keep the files, but not these.
    MR_TRY(uploader_.Upload(version.manifest, context));
    backlog_.SetBase(std::move(version.manifest), commits);
    uploaded_commits_ = commits;
    return absl::OkStatus();
  }

  // Ships the base, and confirms it. No point on its way can then name a block that the base lacks.
  absl::StatusOr<ShippedPoint> ConfirmBase(db::TombstoneId purged,
                                           const objstore::CallContext& context) {
    if (!ship_mutex_.LockWithin(context)) return GaveUpWaiting(context);
    const IoLock lock(ship_mutex_, std::adopt_lock);
    const std::optional<ShippedPoint> before = publisher_->newest();
    const EntryId oldest = publisher_->oldest();
    MR_TRY(Publish({.confirms = true, .purged = purged}, context));
    const std::optional<ShippedPoint>& point = publisher_->newest();
    if (!point || (before && before->id == point->id))
      return absl::UnavailableError("the bucket has not caught up yet");
    if (before && oldest != publisher_->oldest()) {
      Log(LogLevel::kWarn, "gave up the bucket's restore points, since they may hold deleted data",
          {{"from", FormatTime(oldest.time_ms)}, {"to", FormatTime(point->id.time_ms)}});
    }
    return *point;
  }

  absl::Status Sweep(std::optional<db::TombstoneId> purged, const objstore::CallContext& context)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(upload_mutex_) {
    MR_ASSIGN(const ShippedPoint point, ConfirmBase(purged.value_or(0), context));
    MR_ASSIGN(const db::Manifest manifest,
              db::DecodeManifest(point.manifest, "the shipped manifest"));
    std::set<std::string> in_use;
    for (const db::BlockEntry& block : manifest.blocks) in_use.insert(block.name);
    // A block passes from the first of these to the second.
    for (const auto version = catalog_->current();
         const db::BlockEntry& block : version->manifest.blocks)
      in_use.insert(block.name);
    if (catalog_->HasObsoleteBlocksInUse())
      for (const std::string& name : catalog_->ObsoleteBlocks()) in_use.insert(name);

    const int64_t cutoff_ms = point.id.time_ms - std::max(options_.grace_ms, kLeastGraceMs);
    // A margin for a store whose listings lag: a young block may be an unseen writer's.
    const int64_t named_by_ms = purged ? kMaxTime : std::max(cutoff_ms, point.point.oldest.time_ms);
    MR_ASSIGN(const Garbage garbage,
              garbage_.Find(point, cutoff_ms, named_by_ms, std::move(in_use), context));
    MR_TRY(GiveUpBefore(garbage.oldest, point.id.writer, context));
    return ForEachAtOnce(garbage.keys.size(), options_.max_requests, [&](size_t i) {
      return environment_.bucket.Delete(garbage.keys[i], context);
    });
  }

  // The confirmation also shows that the sweep's listing had nothing of a successor.
  absl::Status GiveUpBefore(const EntryId& oldest, WriterId writer,
                            const objstore::CallContext& context) {
    if (!ship_mutex_.LockWithin(context)) return GaveUpWaiting(context);
    const IoLock lock(ship_mutex_, std::adopt_lock);
    publisher_->GiveUpBefore(oldest);
    MR_TRY(Publish({.confirms = true}, context));
    if (publisher_->log().membership().writer == writer) return absl::OkStatus();
    return absl::UnavailableError("another server claimed the bucket during a sweep");
  }

  const ShippingEnvironment environment_;
  const ShippingOptions options_;
  CounterMetric sent_bytes_{options_.metrics,
                            {"millrace_objstore_uploaded_bytes_total",
                             "Blocks, WAL and manifests that were sent to the bucket."}};
  CounterMetric failures_{options_.metrics,
                          {"millrace_objstore_failures_total",
                           "Attempts to ship, upload or sweep that failed through all retries."}};
  Backlog backlog_{environment_.clock, options_};
  BlockUploader uploader_{environment_, options_, sent_bytes_};

  // Held during I/O, as is the next.
  IoMutex upload_mutex_ ABSL_ACQUIRED_BEFORE(ship_mutex_);
  db::Catalog* catalog_ ABSL_GUARDED_BY(upload_mutex_) = nullptr;
  uint64_t uploaded_commits_ ABSL_GUARDED_BY(upload_mutex_) = 0;
  GarbageFinder garbage_ ABSL_GUARDED_BY(upload_mutex_){environment_.bucket, options_};
  Pause upload_pause_ ABSL_GUARDED_BY(upload_mutex_);
  Pause sweep_pause_ ABSL_GUARDED_BY(upload_mutex_);

  IoMutex ship_mutex_ ABSL_ACQUIRED_BEFORE(state_mutex_);
  std::unique_ptr<Publisher> publisher_ ABSL_GUARDED_BY(ship_mutex_);  // From Join() to Finish().
  Pause ship_pause_ ABSL_GUARDED_BY(ship_mutex_);
  bool has_failed_ ABSL_GUARDED_BY(ship_mutex_) = false;
  bool is_bucket_lost_ ABSL_GUARDED_BY(ship_mutex_) = false;

  mutable Mutex state_mutex_;
  std::optional<db::Manifest> manifest_
      ABSL_GUARDED_BY(state_mutex_);  // Once the database is open.
  absl::Status refusal_ ABSL_GUARDED_BY(state_mutex_);
  absl::Status ship_error_ ABSL_GUARDED_BY(state_mutex_);
  absl::Status upload_error_ ABSL_GUARDED_BY(state_mutex_);
  int64_t last_point_ms_ ABSL_GUARDED_BY(state_mutex_) = 0;
  int64_t oldest_point_ms_ ABSL_GUARDED_BY(state_mutex_) = 0;
  std::atomic<bool> is_refusing_ = false;
  std::atomic<bool> is_shipping_ = false;  // It is the writer, and the bucket answered last time.

  const SampledMetric lag_metric_{
      options_.metrics,
      {"millrace_objstore_lag_seconds",
       "The age of the oldest write or delete that a lost disk would lose."},
      [this] { return static_cast<double>(backlog_.progress().lag_ms) / kSecondMs; }};
  const SampledMetric pending_metric_{
      options_.metrics,
      {"millrace_objstore_pending_bytes", "Blocks that are not in the bucket yet."},
      [this] { return state().pending_bytes; }};
  const SampledMetric replaced_metric_{
      options_.metrics,
      {"millrace_objstore_replaced",
       "1 if another server has claimed the bucket, and this one answers 503."},
      [this] { return is_refusing_.load(); }};
};

}  // namespace

std::unique_ptr<Shipper> Shipper::Create(const ShippingEnvironment& environment,
                                         ShippingOptions options) {
  return std::make_unique<BucketShipper>(environment, std::move(options));
}

}  // namespace millrace::shipping
