#include "db/testing/simulation.h"

#include "base/text.h"
#include "base/time_text.h"
#include "db/catalog/manifest.h"
#include "db/limits/memory_guard.h"
#include "db/testing/expectation.h"
#include "db/testing/test_db.h"
#include "db/testing/workload.h"
#include "db/tools/repair.h"
#include "io/files.h"

namespace millrace::db {
namespace {

constexpr int kSimulatedSteps = 50;
constexpr uint64_t kRoomyDiskBytes = uint64_t{1} << 40;

absl::Status Require(bool holds, std::string_view otherwise) {
  return holds ? absl::OkStatus() : absl::InternalError(ToAbsl(otherwise));
}

class Simulation {
 public:
  Simulation(uint64_t seed, SimulationCounts& counts, std::string_view ignored_syncs)
      : random_(seed), work_(random_), db_(seed), counts_(counts) {
    db_.fs.IgnoreSyncs(ignored_syncs);
    db_.options.retention_grace_ms = static_cast<int64_t>(work_.Below(3)) * kHourMs;
    db_.options.apply_threads = 1 + seed % 2;
    db_.options.parallel_apply_bytes = 0;
  }

  absl::Status Run() {
    // A random id would vary the sizes of blocks from run to run.
    MR_TRY(io::MakeDirs(db_.fs, db_.options.dir));
    MR_TRY(SaveManifest(db_.fs, db_.options.dir, {.store_id = "simulated"}));
    MR_TRY(Restart());
    for (int step = 0; step < kSimulatedSteps; ++step, ++counts_.steps)
      MR_TRY(Annotate(Step(), Cat("step ", step)));
    MR_TRY(Crash());
    MR_TRY(CheckSnapshots());
    db_.Close();
    MR_ASSIGN(const VerifyReport report, db_.Verify());
    return Require(report.damaged.empty(), "the folder is damaged at the end");
  }

 private:
  using Fate = History::Fate;
  struct ExpectedSnapshot {
    std::optional<Expectation> contents;  // Unknown if it skips the head.
    bool must_exist = false;
  };

  // A replaced policy. Its data must stay until then, and may stay longer.
  struct ReplacedPolicy {
    RetentionPolicy policy;
    Timestamp kept_until;
  };
  struct PinnedRead {
    std::shared_ptr<const storage::Queryable> source;
    storage::StoreContents contents;
  };

  Timestamp now() const { return db_.clock.NowMs(); }
  RetentionPolicy& policy() { return db_.options.retention; }

  absl::Status Step() {
    db_.clock.Advance(1 + static_cast<int64_t>(work_.Below(12 * kMinuteMs)));
    const uint64_t choice = work_.Below(100);
    if (choice < 5) return ChangeDisk();
    if (choice < 10) return ChangePolicy();
    if (choice < 13) return Crash();
    if (choice < 16) return Shutdown();
    if (choice < 19) return CheckSnapshots();

    // Each kind of work makes up to about this many calls.
    PlanFault(choice < 55 ? 12 : choice < 65 ? 8 : 60);
    absl::Status done = choice < 55   ? WriteSome()
                        : choice < 65 ? Delete()
                        : choice < 75 ? Flush()
                        : choice < 88 ? Maintain()
                        : choice < 93 ? CleanTombstones()
                        : choice < 98 ? CreateSnapshot()
                                      : DeleteSnapshot();
    if (done.ok() && choice < 55 && work_.OneIn(2)) done = db_->SaveHeadImage();
    const bool had_fault = EndFault();
    MR_TRY(broken_promise_);
    if (!had_fault && !(disk_is_small_ && absl::IsResourceExhausted(done))) MR_TRY(done);
    if (db_.fs.power_is_cut()) return Crash();
    MR_TRY(NoteSizeRetention());
    MR_TRY(CheckPinnedReads());
    return had_fault || work_.OneIn(3) ? CheckLive() : absl::OkStatus();
  }

  void ReplacePolicy(RetentionPolicy next) {
    // An empty store gives no grace.
    const bool may_be_empty = history_.live().least.contents.empty();
    if (may_be_empty) {
      for (ReplacedPolicy& replaced : replaced_) replaced.kept_until = kMinTime;
    }
    replaced_.push_back({std::exchange(policy(), std::move(next)),
                         may_be_empty ? kMinTime : now() + db_.options.retention_grace_ms});
  }

  absl::Status ChangePolicy() {
    if (work_.OneIn(4) && !disk_is_small_) {
      replaced_.clear();
      AllowExpiry();
      MR_TRY(db_->EndRetentionGrace());
    } else {
      RetentionPolicy next = work_.Policy();
      const absl::Status set = db_->SetRetention(next);
      if (set.ok()) ReplacePolicy(std::move(next));
      if (!disk_is_small_) MR_TRY(set);
    }
    cutoff_may_have_moved_ = true;
    MR_TRY(NoteSizeRetention());
    return CheckLive();
  }

  // The policy in force, and the replaced policies that are certainly (or, without `for_certain`,
  // possibly) still in their grace period.
  std::vector<RetentionPolicy> Policies(bool for_certain) {
    std::vector<RetentionPolicy> policies = {policy()};
    for (const ReplacedPolicy& replaced : replaced_) {
      if (!for_certain || now() < replaced.kept_until) policies.push_back(replaced.policy);
    }
    return policies;
  }

  static Timestamp OldestStored(const std::vector<RetentionPolicy>& policies, const Labels& labels,
                                Timestamp reference, Timestamp size_cutoff = kMinTime) {
    Timestamp oldest = kMaxTime;
    for (const RetentionPolicy& one : policies) {
      oldest = std::min(oldest, std::max(OldestKept(one, labels, reference),
                                         one.max_bytes == 0 ? kMinTime : size_cutoff));
    }
    return oldest;
  }

  // A read that began some steps ago must give what it gave then.
  absl::Status CheckPinnedReads() {
    for (const PinnedRead& read : pinned_) {
      MR_ASSIGN(const storage::StoreContents found, storage::ReadContents(*read.source));
      MR_TRY(Require(found == read.contents, "a pinned read has changed"));
      ++counts_.pinned_reads;
    }
    std::erase_if(pinned_, [this](const PinnedRead&) { return work_.OneIn(3); });
    if (work_.OneIn(2)) return absl::OkStatus();
    MR_ASSIGN(storage::StoreContents contents, storage::ReadContents(*db_));
    pinned_.push_back({db_->Pin(), std::move(contents)});
    return absl::OkStatus();
  }

  absl::Status CleanTombstones() {
    pinned_.clear();  // It would wait for them.
    MR_TRY(db_->CleanTombstones());
    has_unrecorded_deletes_ &= HadFault();
    return absl::OkStatus();
  }

  // A call that fails on a full disk could not be undone, so the two faults are kept apart.
  void PlanFault(uint64_t calls) {
    errors_before_ = db_.fs.counters().injected_errors;
    const uint64_t call = 1 + work_.Below(work_.OneIn(2) ? calls : calls / 2);
    const uint64_t choice = work_.Below(10);
    if (choice < 4) db_.fs.CutPowerAtCall(call);
    if (choice >= 8 && !disk_is_small_) db_.fs.FailCall(call);
  }
  bool HadFault() const {
    return db_.fs.power_is_cut() || db_.fs.counters().injected_errors > errors_before_;
  }
  bool EndFault() {
    db_.fs.CutPowerAtCall(0);
    db_.fs.FailCall(0);
    counts_.failed_calls += db_.fs.counters().injected_errors - errors_before_;
    return HadFault();
  }

  absl::Status ChangeDisk() {
    disk_is_small_ = !disk_is_small_;
    capacity_ = disk_is_small_ ? db_.fs.used_bytes() + work_.Below(2) * work_.Below(40'000)
                               : kRoomyDiskBytes;
    db_.fs.SetCapacity(capacity_);
    return disk_is_small_ ? absl::OkStatus() : db_->Tick();
  }

  void Halt() {
    if (work_.OneIn(2)) db_.fs.CutPowerAtCall(1);  // The reads' blocks then stay on the disk.
    pinned_.clear();
    if (work_.OneIn(4)) {
      db_.Kill();
      ++counts_.kills;
    } else {
      db_.LosePower();
      history_.NotePowerLoss();
      ++counts_.power_cuts;
    }
  }

  absl::Status Crash() {
    Halt();
    const auto is_image = [](const std::string& path) { return path.ends_with(".image"); };
    counts_.crashes_with_image += std::ranges::any_of(db_.Files(kWalDir), is_image);
    if (work_.OneIn(2)) MR_TRY(Annotate(CheckRebuild(), "a rebuilt manifest"));
    if (work_.OneIn(8)) MR_TRY(CheckReplayInParts());
    return Restart();
  }

  // Under this limit, no two series fit into one head.
  absl::Status CheckReplayInParts() {
    MemoryGuard memory(/*limit_bytes=*/1 << 10);
    db_.fs.SetCapacity(kRoomyDiskBytes);
    MR_ASSIGN(const storage::ModelStore whole, ReadCopy(/*loses_manifest=*/false));
    MR_ASSIGN(const storage::ModelStore parts, ReadCopy(/*loses_manifest=*/false, &memory));
    db_.fs.SetCapacity(capacity_);
    return Require(parts.contents == whole.contents && parts.metadata == whole.metadata,
                   "a replay in parts gives other contents");
  }

  absl::StatusOr<storage::ModelStore> ReadCopy(bool loses_manifest, MemoryGuard* memory = nullptr) {
    MR_TRY(db_.fs.CopyTree(db_.options.dir, "copy"));
    if (loses_manifest) {
      MR_TRY(db_.fs.Remove(io::JoinPath("copy", kManifestName)));
      absl::Status repaired = RepairDataDir(db_.fs, db_.clock, "copy").status();
      // With neither a block nor a segment, it is as good as an empty directory.
      if (absl::IsNotFound(repaired)) repaired = io::RemoveTree(db_.fs, "copy");
      MR_TRY(repaired);
    }
    MR_ASSIGN(std::unique_ptr<Db> copy,
              Db::Open({db_.fs, db_.clock, db_.commits},
                       {.dir = "copy", .memory = memory, .disk_reserve_bytes = 0}));
    MR_ASSIGN(storage::ModelStore found, ReadEverything(*copy));
    copy.reset();
    MR_TRY(io::RemoveTree(db_.fs, "copy"));
    MR_TRY(db_.fs.SyncDir("."));
    // A hint depends on the sample before, which may be one that has come back.
    for (auto& [labels, series] : found.contents) {
      for (auto& [time, sample] : series.samples) {
        if (sample.histogram) sample.histogram->reset_hint = ResetHint::kUnknown;
      }
    }
    return found;
  }

  // A copy that loses its manifest must hold the same as one that keeps it, but for what has
  // expired, or was deleted during a fault.
  absl::Status CheckRebuild() {
    db_.fs.SetCapacity(kRoomyDiskBytes);
    MR_ASSIGN(storage::ModelStore kept, ReadCopy(/*loses_manifest=*/false));
    MR_ASSIGN(const storage::ModelStore rebuilt, ReadCopy(/*loses_manifest=*/true));
    db_.fs.SetCapacity(capacity_);
    ++counts_.manifests_rebuilt;
    if (!has_unrecorded_deletes_ && expiries_.empty())
      return Require(rebuilt.contents == kept.contents, "it gives other contents");
    Expectation expected;
    expected.least = std::move(kept);
    for (const auto& expire : expiries_) expire(expected);
    storage::ModelStore both = rebuilt;
    both.Write(expected.least.contents);
    return Require(both.contents == rebuilt.contents, "it has lost or changed a sample");
  }

  // The next start then converts them, as it does after an upgrade.
  absl::Status MarkBlocksAsOld() {
    MR_ASSIGN(LoadedManifest loaded, LoadManifest(db_.fs, db_.options.dir));
    for (BlockEntry& block : loaded.manifest.blocks) block.format_version = 1;
    return SaveManifest(db_.fs, db_.options.dir, loaded.manifest);
  }

  absl::Status Shutdown() {
    pinned_.clear();
    db_.Close();
    if (!disk_is_small_) history_.NoteSync();
    if (!disk_is_small_ && work_.OneIn(2)) MR_TRY(MarkBlocksAsOld());
    return work_.OneIn(2) ? Crash() : Restart();
  }

  absl::Status Restart() {
    if (work_.OneIn(3)) work_.Tune(db_.options);
    MR_TRY(NoteSizeRetention());
    const bool changes_policy = work_.OneIn(6) && !disk_is_small_;
    if (changes_policy) ReplacePolicy(work_.Policy());
    while (true) {
      // The model learns only after the start whether a new policy has moved the size cutoff.
      const bool writes_early = !changes_policy && work_.OneIn(3);
      if (writes_early) MR_TRY(WriteBeforeReplay());
      PlanFault(50);
      const absl::Status opened = writes_early ? db_->Replay() : db_.Open();
      const bool had_fault = EndFault();
      if (db_.fs.power_is_cut()) {
        ++counts_.crashes_in_recovery;
        Halt();
      } else if (opened.ok()) {
        break;
      } else if (!had_fault) {
        return Annotate(opened, "the start");
      }
    }
    cutoff_may_have_moved_ = changes_policy;
    MR_TRY(NoteSizeRetention());
    MR_TRY(Require(db_.Files(kBlocksDir).size() == db_->stats().blocks, "stray blocks are left"));
    MR_ASSIGN(const storage::ModelStore found, ReadWithoutRetention());
    MR_TRY(Annotate(history_.MatchAfterRestart(found), "after a restart"));
    return CheckQuery();
  }

  absl::Status WriteBeforeReplay() {
    MR_TRY(db_.OpenForWrites());
    Timestamp newest_in_flight = kMinTime;
    is_replaying_ = true;
    StartWrite(newest_in_flight);
    is_replaying_ = false;
    return broken_promise_;
  }

  // The time up to which a write of this series is certainly rejected, and the time from which it
  // is certainly accepted.
  TimeRange AdmissionEdge(const Labels& labels, Timestamp newest_in_flight) {
    const auto oldest = [&](Timestamp newest, bool for_certain) {
      const Timestamp reference = std::min(now(), newest);
      const int64_t window = db_.options.late_window_ms;
      return std::max({OldestStored(Policies(for_certain), labels, reference),
                       window < 0 ? kMinTime : SaturatingAdd(reference, -window), size_cutoff_});
    };
    const TimeRange newest = history_.live().newest;
    return {oldest(newest.min, false), oldest(std::max(newest.max, newest_in_flight), true)};
  }

  void StartWrite(Timestamp& newest_in_flight) {
    storage::BatchBuilder builder;
    storage::ModelStore stored;
    size_t rejections = 0;
    for (const WorkloadRow& row : work_.Rows(now(), history_.live().most.contents)) {
      const TimeRange edge = AdmissionEdge(*row.labels, newest_in_flight);
      if (row.time >= edge.min && row.time < edge.max) continue;
      storage::StoreContents one;
      if (row.exemplar) {
        one[*row.labels].exemplars = {*row.exemplar};
      } else {
        one[*row.labels].samples[row.time] = row.sample;
      }
      AddContents(one, builder);
      const bool is_refused = row.time < edge.min || row.time > now() + db_.options.max_future_ms;
      is_refused ? void(++rejections) : stored.Write(one);
    }
    if (work_.OneIn(6))
      builder.batch().metadata = {*stored.metadata.insert(work_.Metadata()).first};
    newest_in_flight = std::max(newest_in_flight, stored.SampleRange().max);
    db_->Write(builder.batch(), [this, stored, rejections](const storage::WriteResult& result) {
      FinishWrite(stored, rejections, result);
    });
  }

  void FinishWrite(const storage::ModelStore& stored, size_t rejections,
                   const storage::WriteResult& result) {
    const auto change = [stored](Expectation& expected) { expected.Write(stored); };
    if (result.status.ok()) {
      const bool is_synced = db_.options.sync == SyncMode::kAlways || is_replaying_;
      history_.Add(is_synced ? Fate::kDurable : Fate::kUnsynced, change);
      counts_.writes_before_replay += is_replaying_;
      broken_promise_.Update(Require(result.rejections.total() == rejections, "wrong refusals"));
    } else if (absl::IsResourceExhausted(result.status) && disk_is_small_) {
      ++counts_.refused_on_full_disk;
    } else if (absl::IsInternal(result.status) && HadFault()) {
      if (db_.fs.power_is_cut()) history_.Add(Fate::kUnacknowledged, change);
    } else if (!absl::IsUnavailable(result.status)) {
      broken_promise_.Update(result.status);
    }
  }

  // Several writes share a commit, and heads close and are flushed while they wait for it.
  absl::Status WriteSome() {
    Timestamp newest_in_flight = kMinTime;
    absl::Status status;
    if (work_.OneIn(2)) db_.commits.Hold();
    for (uint64_t writes = 1 + work_.Below(4); writes > 0 && !db_.fs.power_is_cut(); --writes) {
      StartWrite(newest_in_flight);
      if (work_.OneIn(6)) status.Update(db_->Tick());
      // The size limit's cutoff is read back only between steps.
      if (!MayHaveSizeLimit() && work_.OneIn(10)) status.Update(RunDueWork());
    }
    db_.commits.Release();
    return status;
  }

  absl::Status Delete() {
    storage::DeletePredicate deletion = {.any_of = {work_.AnySelector()},
                                         .range = work_.Range(now())};
    if (work_.OneIn(4)) deletion.any_of.push_back(work_.AnySelector());
    absl::Status deleted = db_->Delete(deletion.any_of, deletion.range);
    has_unrecorded_deletes_ |= HadFault() || disk_is_small_;
    if (deleted.ok() || db_.fs.power_is_cut()) {
      history_.Add(deleted.ok() ? Fate::kDurable : Fate::kUnacknowledged,
                   [deletion](Expectation& expected) { expected.Delete(deletion); });
    }
    return deleted;
  }

  absl::Status Flush() {
    MR_TRY(db_->Flush());
    history_.NoteSync();
    return absl::OkStatus();
  }

  absl::Status Maintain() {
    MR_TRY(db_->Tick());
    if (!HadFault() && !disk_is_small_) history_.NoteSync();
    return RunDueWork();
  }

  bool MayHaveSizeLimit() {
    return std::ranges::any_of(Policies(/*for_certain=*/false), &RetentionPolicy::max_bytes);
  }

  void AllowExpiry(Timestamp size_cutoff = kMinTime) {
    const std::vector<RetentionPolicy> policies = Policies(/*for_certain=*/true);
    const bool keeps_all = std::ranges::any_of(policies, [](const RetentionPolicy& one) {
      return one.keep_ms == 0 && one.max_bytes == 0 && one.rules.empty();
    });
    if (keeps_all) return;
    const Timestamp reference = std::min(now(), history_.live().newest.max);
    expiries_.emplace_back([policies, reference, size_cutoff](Expectation& expected) {
      expected.MayExpire(
          [&](const Labels& of) { return OldestStored(policies, of, reference, size_cutoff); });
    });
    history_.Add(Fate::kDurable, expiries_.back());
  }

  absl::Status RunDueWork() {
    AllowExpiry();
    cutoff_may_have_moved_ = MayHaveSizeLimit();
    return db_->Maintain();
  }

  // The model does not know the size of a block, so it takes the cutoff from the manifest.
  absl::Status NoteSizeRetention() {
    if (!std::exchange(cutoff_may_have_moved_, false)) return absl::OkStatus();
    MR_ASSIGN(const LoadedManifest loaded, LoadManifest(db_.fs, db_.options.dir));
    if (loaded.manifest.size_cutoff > size_cutoff_) AllowExpiry(loaded.manifest.size_cutoff);
    size_cutoff_ = loaded.manifest.size_cutoff;
    return Require(size_cutoff_ <= std::min(now(), history_.live().newest.max),
                   "the size limit took the newest sample");
  }

  absl::Status CreateSnapshot() {
    const bool skip_head = work_.OneIn(4);
    // A snapshot whose making is cut short may be there all the same, under this name.
    const std::string name = FormatTimeAs(kFileNameTimeFormat, now());
    if (ExpectedSnapshot& snapshot = snapshots_[name]; !skip_head)
      snapshot.contents = history_.live();
    MR_ASSIGN(const std::string made, db_->CreateSnapshot(skip_head));
    snapshots_.at(made).must_exist = true;
    if (!skip_head) history_.NoteSync();
    return absl::OkStatus();
  }

  absl::Status DeleteSnapshot() {
    const auto found =
        std::ranges::find_if(snapshots_, [](const auto& at) { return at.second.must_exist; });
    if (found == snapshots_.end()) return absl::OkStatus();
    found->second.must_exist = false;
    MR_TRY(db_->DeleteSnapshot(found->first));
    snapshots_.erase(found);
    return absl::OkStatus();
  }

  absl::Status CheckSnapshots() {
    MR_ASSIGN(const std::vector<SnapshotInfo> listed, db_->ListSnapshots());
    for (const auto& [name, snapshot] : snapshots_) {
      const bool exists = std::ranges::count(listed, name, &SnapshotInfo::name) > 0;
      MR_TRY(Require(exists || !snapshot.must_exist, "a snapshot is lost"));
    }
    db_.fs.SetCapacity(kRoomyDiskBytes);
    for (const SnapshotInfo& info : listed) {
      MR_TRY(Require(snapshots_.contains(info.name), "a deleted snapshot is back"));
      MR_TRY(db_.fs.CopyTree(Cat(db_.options.dir, "/snapshots/", info.name), "copy"));
      MR_TRY(Annotate(CheckCopy(snapshots_[info.name]), "a snapshot"));
      MR_TRY(io::RemoveTree(db_.fs, "copy"));
      MR_TRY(db_.fs.SyncDir("."));
    }
    db_.fs.SetCapacity(capacity_);
    return absl::OkStatus();
  }

  absl::Status CheckCopy(ExpectedSnapshot& expected) {
    MR_ASSIGN(const std::unique_ptr<Db> copy,
              Db::Open({db_.fs, db_.clock, db_.commits}, {.dir = "copy", .disk_reserve_bytes = 0}));
    MR_ASSIGN(const storage::ModelStore found, ReadEverything(*copy));
    ++counts_.snapshots_checked;
    return expected.contents ? expected.contents->Match(found) : absl::OkStatus();
  }

  // What is hidden but still stored must be right too: a relaxed policy would show it.
  absl::StatusOr<storage::ModelStore> ReadWithoutRetention() {
    return ReadEverything(*db_->PinWithExpired());
  }

  absl::Status CheckLive() {
    MR_ASSIGN(const storage::ModelStore found, ReadWithoutRetention());
    MR_TRY(history_.MatchLive(found));
    return CheckQuery();
  }

  // Runs after a full comparison, so the model is exact.
  absl::Status CheckQuery() {
    const Expectation& live = history_.live();
    const Timestamp reference = std::min(now(), live.newest.min);
    if (reference != std::min(now(), live.newest.max)) return absl::OkStatus();
    const Selector selector = work_.AnySelector();
    const TimeRange range = work_.Range(now());
    Expectation expected;
    MR_ASSIGN(expected.least.contents, storage::ReadContents(live.most, selector, range));
    expected.MayExpire([&](const Labels& of) { return OldestKept(policy(), of, reference); });
    expected.most = expected.least;
    MR_ASSIGN(storage::StoreContents found, storage::ReadContents(*db_, selector, range));
    return Annotate(expected.Match(storage::ModelStore(std::move(found))), "a query");
  }

  std::mt19937_64 random_;
  Workload work_;
  History history_;
  absl::Status broken_promise_;  // Set by a write's callback if its result is wrong.
  std::map<std::string, ExpectedSnapshot> snapshots_;
  TestDb db_;
  std::vector<PinnedRead> pinned_;
  std::vector<ReplacedPolicy> replaced_;
  std::vector<std::function<void(Expectation&)>> expiries_;  // All that retention was allowed.
  SimulationCounts& counts_;

  uint64_t errors_before_ = 0;
  bool is_replaying_ = false;
  bool has_unrecorded_deletes_ = false;
  bool disk_is_small_ = false;
  uint64_t capacity_ = kRoomyDiskBytes;
  bool cutoff_may_have_moved_ = false;
  Timestamp size_cutoff_ = kMinTime;
};

}  // namespace

absl::Status Simulate(uint64_t seed, SimulationCounts& counts, std::string_view ignored_syncs) {
  return Annotate(Simulation(seed, counts, ignored_syncs).Run(), Cat("seed ", seed));
}

}  // namespace millrace::db
