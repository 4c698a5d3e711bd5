#include "db/db.h"

#include "base/log.h"
#include "db/cache/block_store.h"
#include "db/catalog/catalog.h"
#include "db/catalog/snapshots.h"
#include "db/catalog/store_follower.h"
#include "db/catalog/stray_blocks.h"
#include "db/change_observer.h"
#include "db/compaction/maintenance.h"
#include "db/deleter.h"
#include "db/inspect/cardinality.h"
#include "db/inspect/store_meter.h"
#include "db/inspect/tenant_usage.h"
#include "db/limits/memory_guard.h"
#include "db/read/read_view.h"
#include "db/retention/grace_watch.h"
#include "db/retention/retention_grace.h"
#include "db/retention/retention_preview.h"
#include "db/tools/replica_store.h"
#include "db/write/admission.h"
#include "db/write/committer.h"
#include "db/write/recovery.h"
#include "db/write/replay.h"
#include "io/files.h"
#include "model/serialization.h"

namespace millrace::db {
namespace {

// The start of 2020. A clock that is earlier than this has never been set.
constexpr Timestamp kEarliestRealTime = 18'262 * kDayMs;

// The WAL counts toward the retention size, so it is limited to a small part of that size.
DbOptions FitWalToSizeLimit(DbOptions options) {
  constexpr uint64_t kMinBytes = 64 << 10;
  if (const uint64_t limit = options.retention.max_bytes; limit != 0) {
    wal::WalOptions& wal = options.wal;
    options.head_max_wal_bytes =
        std::min(options.head_max_wal_bytes, std::max(limit / 8, 256 * kMinBytes));
    wal.max_segment_bytes = std::min(wal.max_segment_bytes, std::max(limit / 32, kMinBytes));
    wal.first_segment_bytes = std::min(wal.first_segment_bytes, wal.max_segment_bytes);
  }
  return options;
}

// The batch's metadata that `head` lacks, packed into `bytes`.
std::vector<std::string_view> NewMetadata(const storage::WriteBatch& batch, const head::Head& head,
                                          ByteBuffer& bytes) {
  std::vector<std::string_view> packed;
  if (batch.metadata.empty()) return packed;
  std::vector<size_t> ends;
  for (const MetadataView& entry : batch.metadata) {
    PackMetadata(entry, bytes);
    ends.push_back(bytes.size());
  }
  for (size_t start = 0; const size_t end : ends)
    packed.emplace_back(bytes.data() + std::exchange(start, end), bytes.data() + end);
  head.KeepNewMetadata(packed);
  return packed;
}

// Not the newest sample ever stored: an operator must be able to delete one from the future.
Timestamp NewestHeldTime(const Version& version) {
  Timestamp newest = kEarliestRealTime;
  for (const BlockEntry& block : version.manifest.blocks) {
    if (block.stats.samples > 0) newest = std::max(newest, block.stats.range.max);
  }
  for (const HeadEntry& entry : version.heads)
    newest = std::max(newest, entry.head->store().newest_sample());
  return newest;
}

class Database final : public Db, public ReplicaStore {
 public:
  Database(const DbEnvironment& environment, DbOptions options, std::unique_ptr<io::FileLock> lock,
           RecoveredDataDir recovered, StoreIdentity identity, std::unique_ptr<HeadImages> images)
      : environment_(environment),
        options_(std::move(options)),
        lock_(std::move(lock)),
        images_(std::move(images)),
        unreplayed_{environment.fs, options_.dir, recovered.manifest.replay_from, recovered.wal_end,
                    recovered.manifest.first_generation},
        last_head_is_open_(recovered.last_head_is_open),
        limiter_(options_.memory != nullptr ? options_.memory->shares().active_series() : SIZE_MAX,
                 options_.metrics->registry),
        disk_(environment.fs, options_.dir, options_.disk_reserve_bytes),
        catalog_(
            environment.fs, options_.dir,
            block::NewBlockCache(options_.block_cache_bytes, options_.block_cache_sample_bytes),
            disk_, std::move(recovered.manifest),
            {{recovered.next_generation, std::make_shared<head::Head>()}}, options_.block_store),
        committer_(environment, options_, catalog_, disk_, *images_, std::move(recovered.wal),
                   recovered.wal_end),
        maintenance_(environment, options_, catalog_, committer_, disk_),
        grace_(environment.clock, options_, catalog_),
        snapshots_(environment.fs, options_.dir, std::move(identity)),
        time_reached_(NewestHeldTime(*catalog_.current())) {
    disk_.Refresh();
    if (options_.series_rules.limits.empty()) SetSeriesRules(options_.series_rules);
  }

  absl::Status Replay() override {
    const MemoryGuard* const memory = options_.memory;
    MR_ASSIGN(std::vector<LoggedHead> heads,
              ReplayHeads(unreplayed_, *images_, options_.follower,
                          memory != nullptr ? memory->shares().replay() : UINT64_MAX));
    MR_TRY(FinishRecovery(environment_.fs, options_, catalog_.current()->manifest));
    MR_TRY(images_->RemoveBefore(unreplayed_.first_generation));
    MR_TRY(snapshots_.RemoveUnfinished());
    if (absl::Status recorded = catalog_.RecordDeletes(); !absl::IsResourceExhausted(recorded))
      MR_TRY(recorded);
    disk_.Refresh();
    TickBlockStore();
    catalog_.set_follower(options_.follower);
    if (options_.follower != nullptr) options_.follower->Opened(catalog_, store_id());
    committer_.StartFollower();
    if (!heads.empty() && heads.front().head == nullptr)
      MR_TRY(maintenance_.FlushInParts(unreplayed_, std::exchange(heads, {})));
    committer_.FinishReplay(std::move(heads), last_head_is_open_);
    time_reached_ = NewestHeldTime(*catalog_.current());
    if (!options_.series_rules.limits.empty()) SetSeriesRules(options_.series_rules);
    is_replayed_ = true;
    return absl::OkStatus();
  }

  void Write(storage::WriteBatch& batch, Done done) override {
    WriteThroughHooks(batch, {.done = std::move(done), .observer = options_.observer});
  }
  void WriteUnobserved(storage::WriteBatch& batch, Done done) override {
    WriteThroughHooks(batch, {.done = std::move(done)});
  }
  void WriteThroughHooks(storage::WriteBatch& batch, Committer::Write write) {
    ReplicaHooks* const hooks = hooks_;
    if (hooks == nullptr) return AdmitAndStore(batch, write);
    hooks->Write(batch, std::move(write.done), [&](Done hooked) {
      write.done = std::move(hooked);
      AdmitAndStore(batch, write);
    });
  }
  void WriteRepair(storage::WriteBatch& batch, Done done) override {
    Committer::Write write = {.done = std::move(done), .observer = options_.observer};
    StoreBatch(batch, nullptr, {SIZE_MAX, SIZE_MAX}, write);
  }

  absl::StatusOr<std::unique_ptr<storage::SeriesSet>> Select(
      std::span<const Matcher> selector, TimeRange range,
      const storage::ReadContext& context) const override {
    return View().Select(selector, range, context);
  }
  absl::StatusOr<std::vector<MetricMetadata>> ReadMetadata(
      const storage::ReadContext& context) const override {
    return View().ReadMetadata(context);
  }
  absl::StatusOr<std::vector<std::string>> LookUpLabels(
      const storage::LabelLookup& lookup, const storage::ReadContext& context) const override {
    return View().LookUpLabels(lookup, context);
  }
  std::shared_ptr<const storage::Queryable> Pin() const override {
    return std::make_shared<ReadView>(View());
  }
  std::shared_ptr<const storage::Queryable> PinWithExpired() const override {
    return std::make_shared<ReadView>(View(ExpiredSamples::kShown));
  }

  head::HeadCardinality MeasureHead(size_t limit) const override {
    return head::MeasureCardinality(*catalog_.current()->heads.back().head, limit);
  }

  absl::Status Tick() override {
    disk_.Refresh();
    committer_.Tick();
    TickBlockStore();
    // Series must not count as idle while a full disk rejects all writes.
    if (!disk_.is_low())
      limiter_.Tick(*catalog_.current()->heads.back().head, environment_.clock.NowMs());
    return absl::OkStatus();
  }
  absl::Status Maintain() override {
    MR_TRY(maintenance_.CheckStopped());
    if (!CheckIsWriter().ok()) return absl::OkStatus();
    const auto pause = [this] {
      maintenance_.FlushIfDue().IgnoreError();  // Maintenance tries again, and reports it.
      return maintenance_.CheckStopped();
    };
    absl::Status status = grace_.RunDueWork({committer_.wal_bytes(), disk_.SpareBytes()}, pause);
    status.Update(maintenance_.RunDueWork());
    status.Update(deleter_.RunDueWork());
    status.Update(catalog_.RecordDeletes());
    status.Update(meter_.UpdateEstimates(pause));
    return status;
  }
  absl::Status SaveHeadImage() override {
    // Even during a burst of writes, images take only a small share of one thread.
    constexpr int kPauseFactor = 20;
    const MutexLock lock(image_mutex_);
    const int64_t began_ms = environment_.clock.NowMs();
    if (image_pause_.Contains(began_ms)) return absl::OkStatus();
    const std::optional<CapturedHead> captured = committer_.CaptureHeadIfDue();
    if (!captured) return absl::OkStatus();
    const absl::Status saved = images_->Save(*captured);
    const int64_t took_ms = std::min(environment_.clock.NowMs() - began_ms, kMinuteMs);
    image_pause_ = {began_ms, began_ms + kPauseFactor * took_ms - 1};
    return Annotate(saved, "saving the head's image");
  }
  void StopMaintenance() override {
    maintenance_.Stop();
    if (options_.block_store != nullptr) options_.block_store->Stop();
  }

  absl::Status Flush() override {
    committer_.CloseHead();
    return maintenance_.FlushSealedHeads();
  }

  absl::Status Delete(std::vector<Selector> selectors, TimeRange range) override {
    MR_TRY(CheckIsWriter());
    if (ReplicaHooks* const hooks = hooks_) return hooks->Delete(std::move(selectors), range);
    return DeleteHere(std::move(selectors), range);
  }

  absl::Status DeleteHere(std::vector<Selector> selectors, TimeRange range) override {
    MR_TRY(CheckIsWriter());
    return deleter_.Delete(std::move(selectors), range);
  }
  absl::Status CleanTombstones(const storage::ReadContext& context) override {
    MR_TRY(CheckIsWriter());
    return deleter_.CleanTombstones(hooks_, context);
  }

  void SetHooks(ReplicaHooks* hooks) override { hooks_ = hooks; }
  absl::Status SetPeerDeletes(PeerDeletes deletes) override {
    MR_TRY(CheckIsWriter());
    return catalog_.SetPeerDeletes(std::move(deletes));
  }
  void SetSideFiles(std::vector<SideFile> files) override {
    catalog_.SetSideFiles(std::move(files));
  }
  absl::StatusOr<uint64_t> AdoptBlocks(std::vector<std::unique_ptr<io::ReadableFile>> files,
                                       TimeRange range, TombstoneId last_tombstone) override {
    MR_ASSIGN(const uint64_t samples,
              maintenance_.AdoptBlocks(std::move(files), range, last_tombstone));
    if (options_.observer != nullptr) options_.observer->AfterNewBlocks(range);
    return samples;
  }
  absl::StatusOr<bool> IsDamaged(const BlockFile& file) override {
    return maintenance_.IsDamaged(file);
  }
  absl::Status SalvageBlock(const std::string& name, const SalvageEvents& events) override {
    return maintenance_.SalvageBlock(name, events);
  }

  std::string store_id() const override { return snapshots_.store_id(); }
  absl::StatusOr<std::string> CreateSnapshot(bool skip_head) override {
    if (!skip_head) MR_TRY(Flush());
    return snapshots_.Create(*catalog_.current(), environment_.clock.NowMs(), disk_.SpareBytes());
  }
  absl::StatusOr<std::string> CreateLocalSnapshot() override {
    MR_TRY(Flush());
    return snapshots_.Create(*catalog_.current(), environment_.clock.NowMs(), std::nullopt);
  }
  absl::StatusOr<std::vector<SnapshotInfo>> ListSnapshots() override {
    return snapshots_.List(*catalog_.current());
  }
  absl::Status DeleteSnapshot(std::string_view name) override { return snapshots_.Delete(name); }

  RetentionPolicy retention() const override {
    return catalog_.current()->manifest.retention.policy;
  }
  absl::Status SetRetention(RetentionPolicy policy) override {
    // A reload that leaves the retention as it is must work on a failing disk too.
    if (const RetentionPolicy old = retention();
        old.max_bytes == policy.max_bytes && HasSameAges(old, policy))
      return absl::OkStatus();
    MR_TRY(catalog_.Commit([&](Manifest& manifest) {
      const bool is_empty = committer_.wal_bytes() == 0 && manifest.blocks.empty();
      ChangeRetention(std::move(policy), is_empty ? 0 : options_.retention_grace_ms,
                      environment_.clock.NowMs(), manifest);
    }));
    grace_.Invalidate();
    return absl::OkStatus();
  }
  absl::Status EndRetentionGrace() override {
    MR_TRY(catalog_.Commit([](Manifest& manifest) { manifest.retention.previous.clear(); }));
    Log(LogLevel::kWarn, "the grace period of the retention was ended on request");
    return maintenance_.RemoveExpired();
  }
  std::optional<PendingExpiry> pending_expiry() const override { return grace_.pending(); }
  absl::StatusOr<std::vector<RetentionEffect>> PreviewRetention(
      const RetentionPolicy& policy, const storage::ReadContext& context) const override {
    return CountExpired(*catalog_.current(), policy, environment_.clock.NowMs(),
                        committer_.wal_bytes(), context);
  }

  void SetSeriesRules(const SeriesRules& rules) override {
    limiter_.Set(rules, *catalog_.current(), environment_.clock.NowMs());
  }

  UsageByTenant MeasureTenants(const storage::ReadContext& context) const override {
    const std::shared_ptr<const SeriesCheck> check = limiter_.current();
    return tenant_meter_.Measure(*catalog_.current(),
                                 check != nullptr ? check->active.get() : nullptr,
                                 environment_.clock.NowMs(), context);
  }

  HeadMemory MeasureMemory() const override { return meter_.MeasureMemory(); }
  DbStats stats() const override {
    DbStats stats = meter_.MeasureSizes();
    stats.wal_bytes = committer_.wal_bytes();
    stats.block_bytes_written = maintenance_.bytes_written();
    stats.active_series = CountActiveSeries();
    return stats;
  }
  StoreState state() const override { return meter_.Describe(stats()); }

  absl::StatusOr<CardinalityStats> CountSeries(const CardinalityRequest& request,
                                               const storage::ReadContext& context) const override {
    const ReadView view = View();
    return CountCardinality(view.version(), view.cutoffs(), request, context);
  }

 private:
  absl::Status CheckIsWriter() const {
    return options_.follower != nullptr ? options_.follower->CheckIsWriter() : absl::OkStatus();
  }

  ReadView View(ExpiredSamples expired = ExpiredSamples::kHidden) const {
    return {catalog_, environment_.clock.NowMs(), expired};
  }

  void TickBlockStore() {
    if (options_.block_store != nullptr) options_.block_store->Tick(catalog_, disk_);
  }

  // A sample from the future does not prove that our clock is behind, since the client's may be
  // ahead. But real time has certainly passed any time that both our clock and a sample have
  // reached, and also the samples that were stored before startup.
  absl::Status ApplyTimeRules(storage::WriteBatch& batch, const SeriesCheck* check) {
    const std::shared_ptr<const Version> version = catalog_.current();
    Timestamp reached = time_reached_;
    const int64_t now_ms = environment_.clock.NowMs();
    const TimeRules rules(options_, *version, version->newest_sample(), now_ms, reached);
    if (const Timestamp time = std::min(now_ms, version->newest_sample()); time > reached)
      time_reached_.compare_exchange_strong(reached, time);
    return rules.Apply(batch, check);
  }

  // Whether the batch is taken whole, whatever the heads that are being replayed hold.
  bool IsIndependentOfReplay(const storage::WriteBatch& batch) const {
    const std::shared_ptr<const Version> version = catalog_.current();
    const int64_t now_ms = environment_.clock.NowMs();
    return options_.series_rules.limits.empty() &&
           TimeRules(options_, *version, now_ms, now_ms, now_ms).AllowsAll(batch);
  }

  uint64_t CountActiveSeries() const {
    return limiter_.CountActive(*catalog_.current()->heads.back().head);
  }

  void AdmitAndStore(storage::WriteBatch& batch, Committer::Write& write) {
    if (!is_replayed_ && !IsIndependentOfReplay(batch))
      return write.done({.status = MustWaitForReplay()});
    const std::shared_ptr<const SeriesCheck> check = limiter_.current();
    if (absl::Status timely = ApplyTimeRules(batch, check.get()); !timely.ok())
      return write.done({.status = std::move(timely)});
    StoreBatch(batch, check.get(), options_.label_limits, write);
  }

  void StoreBatch(storage::WriteBatch& batch, const SeriesCheck* check, const LabelLimits& limits,
                  Committer::Write& write) {
    if (absl::Status allowed = CheckIsWriter(); !allowed.ok())
      return write.done({.status = std::move(allowed)});
    DroppedRows dropped;
    // Retry if a flush closes the head before the record is queued for the WAL.
    while (true) {
      const absl::StatusOr<bool> encoded = Encode(batch, check, limits, dropped, write);
      if (!encoded.ok()) return write.done({.status = encoded.status()});
      if (*encoded && write.record.empty()) return write.done(std::move(write.result));
      if (*encoded && committer_.Submit(write)) return;
    }
  }

  // Fills `write` for the open head; its record stays empty if there is nothing to store. Returns
  // false if that head was sealed meanwhile.
  absl::StatusOr<bool> Encode(storage::WriteBatch& batch, const SeriesCheck* check,
                              const LabelLimits& limits, DroppedRows& dropped,
                              Committer::Write& write) {
    MR_TRY(committer_.Admit(batch, write));
    Buffer<SeriesId> ids;
    const size_t dropped_before = dropped.samples();
    const absl::StatusOr<bool> found =
        ResolveSeries(batch, *write.head, limits, check, ids, dropped);
    if (absl::IsUnavailable(found.status())) options_.metrics->memory_rejections.Add();
    MR_ASSIGN(const bool resolved, found);
    if (dropped.samples() > dropped_before)
      options_.metrics->dropped_samples.Add(dropped.samples() - dropped_before);
    if (!resolved) return false;
    const storage::SampleRows& rows = batch.rows;
    write.result = {.floats = rows.size() - rows.histograms.size() + dropped.floats,
                    .histograms = rows.histograms.size() + dropped.histograms,
                    .exemplars = rows.exemplars.size() + dropped.exemplars,
                    .dropped = dropped.samples(),
                    .rejections = batch.rejections};
    ByteBuffer metadata_bytes;
    const std::vector<std::string_view> metadata = NewMetadata(batch, *write.head, metadata_bytes);
    write.record.clear();
    if (rows.size() > 0 || !rows.exemplars.empty() || !metadata.empty())
      EncodeRecordBody(rows, ids, metadata, write.record);
    return true;
  }

  const DbEnvironment environment_;
  const DbOptions options_;
  const std::unique_ptr<io::FileLock> lock_;
  const std::unique_ptr<HeadImages> images_;
  const ReplaySource unreplayed_;
  const bool last_head_is_open_;
  std::atomic<bool> is_replayed_ = false;
  Mutex image_mutex_;
  TimeRange image_pause_ ABSL_GUARDED_BY(image_mutex_) = TimeRange::Empty();
  SeriesLimiter limiter_;
  DiskGuard disk_;
  Catalog catalog_;
  Committer committer_;
  Maintenance maintenance_;
  Deleter deleter_{environment_, options_, catalog_, committer_, maintenance_};
  GraceWatch grace_;
  StoreMeter meter_{environment_, options_, catalog_, disk_};
  Snapshots snapshots_;
  mutable TenantMeter tenant_meter_;
  std::atomic<Timestamp> time_reached_;
  std::atomic<ReplicaHooks*> hooks_ = nullptr;
  SampledMetric active_series_{options_.metrics->registry,
                               {"millrace_active_series",
                                "Series that count toward the series limits; without limits, those "
                                "written since the last flush."},
                               [this] { return CountActiveSeries(); }};
  SampledMetric cut_tails_{options_.metrics->registry,
                           {"millrace_wal_cut_tails",
                            "Ends of the WAL that a start cut off, and that lie in set-aside/."},
                           [this] { return CountCutTails(environment_.fs, options_.dir); }};
};

}  // namespace

absl::StatusOr<std::unique_ptr<Db>> Db::Open(const DbEnvironment& environment, DbOptions options) {
  MR_ASSIGN(std::unique_ptr<Db> db, OpenForWrites(environment, std::move(options)));
  MR_TRY(db->Replay());
  return db;
}

absl::StatusOr<std::unique_ptr<Db>> Db::OpenForWrites(const DbEnvironment& environment,
                                                      DbOptions options) {
  options = FitWalToSizeLimit(std::move(options));
  MR_TRY(io::MakeDirs(environment.fs, options.dir));
  MR_ASSIGN(std::unique_ptr<io::FileLock> lock, environment.fs.Lock(options.dir));
  const bool is_new = absl::IsNotFound(LoadManifest(environment.fs, options.dir).status());
  MR_ASSIGN(RecoveredDataDir recovered,
            RecoverDataDir(environment.fs, options, environment.clock.NowMs()));
  MR_ASSIGN(StoreIdentity identity,
            OpenIdentity(environment.fs, options.dir, recovered.manifest, is_new));
  if (recovered.manifest.store_id.empty()) recovered.manifest.store_id = identity.id;
  if (options.block_store != nullptr) MR_TRY(options.block_store->Start(recovered.manifest));
  MR_ASSIGN(std::unique_ptr<HeadImages> images,
            HeadImages::Open(environment.fs, io::JoinPath(options.dir, kWalDir),
                             recovered.manifest.store_id, recovered.wal_end));
  return std::make_unique<Database>(environment, std::move(options), std::move(lock),
                                    std::move(recovered), std::move(identity), std::move(images));
}

}  // namespace millrace::db
