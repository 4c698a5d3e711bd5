#include "db/compaction/maintenance.h"

#include <malloc.h>

#include <algorithm>

#include <absl/cleanup/cleanup.h>

#include "base/log.h"
#include "base/text.h"
#include "db/cache/remote_block.h"
#include "db/compaction/compaction_plan.h"
#include "db/compaction/span_split.h"
#include "db/limits/memory_guard.h"

namespace millrace::db {
namespace {

// Rewrites of history leave this fraction (1/n) of the disk free, on top of the reserve.
constexpr uint64_t kFreeShareOfDisk = 10;
// A block that is converted is expected to grow by at most this fraction (1/n).
constexpr uint64_t kGrowthShareOfRewrite = 4;

// A rewrite gives such a block a new name, under which it is uploaded again.
bool IsLostInBucket(const BlockFile& file) {
  return file.remote() != nullptr && file.is_local() &&
         file.remote()->health() != RemoteBlock::Health::kSound;
}

auto FindBlock(Manifest& manifest, const std::string& name) {
  const auto found = std::ranges::find(manifest.blocks, name, &BlockEntry::name);
  MR_CHECK(found != manifest.blocks.end());
  return found;
}

// The first block to purge, or the number of blocks if there is none. A block that is damaged or
// away cannot be purged, so the later blocks that overlap it must wait too.
size_t NextToPurge(const Version& version, const RetentionPlan& plan) {
  std::vector<TimeRange> held_up;
  for (size_t block = 0; block < plan.blocks.size(); ++block) {
    const TimeRange range = version.manifest.blocks[block].stats.range;
    if (version.files[block]->damaged || version.files[block]->IsAway() ||
        std::ranges::any_of(held_up, [range](TimeRange older) { return older.Overlaps(range); })) {
      held_up.push_back(range);
    } else if (!plan.blocks[block].purge.empty()) {
      return block;
    }
  }
  return plan.blocks.size();
}

// A rewrite may run for longer than the current heads live, and must not keep them in memory.
Version WithoutHeads(const Version& version) {
  Version blocks = {version.manifest, version.files};
  blocks.manifest.newest_sample = version.newest_sample();
  return blocks;
}

// A block of a newer format is as unusable as a damaged one.
bool IsUnreadable(const absl::Status& status) {
  return IsDamage(status) || absl::IsFailedPrecondition(status);
}

uint64_t RewrittenBytes(const BlockEntry& block) {
  return block.stats.bytes + block.stats.bytes / kGrowthShareOfRewrite;
}

// Rewriting a remote block frees no space, so one after another could fill the disk.
absl::Status CheckRoomToFetch(const Version& version, size_t block, DiskGuard& disk) {
  if (version.files[block]->is_local()) return absl::OkStatus();
  disk.Refresh();
  const BlockEntry& entry = version.manifest.blocks[block];
  if (RewrittenBytes(entry) <= disk.SpareBytes()) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      Cat("the disk has no room to rewrite the block ", entry.name, " of ", entry.stats.bytes,
          " bytes from the bucket; try again once uploads have caught up"));
}

// Makes the size limit of `plan` spare all from `time` on. `by_age` is the plan without that limit.
void DropOnlyBefore(Timestamp time, std::span<const BlockEntry> blocks, const RetentionPlan& by_age,
                    RetentionPlan& plan) {
  plan.size_cutoff = kMinTime;
  for (size_t block = 0; block < blocks.size(); ++block) {
    if (by_age.blocks[block].drop) continue;
    const Timestamp end = blocks[block].stats.range.max;
    plan.blocks[block].drop &= end < time;
    if (plan.blocks[block].drop) plan.size_cutoff = std::max(plan.size_cutoff, end + 1);
  }
}

Version WithoutSizeLimits(Version version) {
  RetentionState& retention = version.manifest.retention;
  retention.policy.max_bytes = 0;
  for (PreviousPolicy& previous : retention.previous) previous.policy.max_bytes = 0;
  return version;
}

}  // namespace

absl::Status Maintenance::CheckStopped() const {
  return stopped_ ? absl::CancelledError("the server is shutting down") : absl::OkStatus();
}

PartitionedWrite Maintenance::NewWrite(SpanLayout layout, MemoryBudget* memory,
                                       absl::FunctionRef<absl::Status()> pause) {
  PartitionedWrite write = {
      environment_.fs,
      options_.dir,
      std::move(layout),
      [this](Timestamp start) { return catalog_.NameBlock(start, environment_.clock.NowMs()); },
      pause,
      {.cancelled = &stopped_, .memory = memory, .cache_samples = false}};
  write.obsolete_blocks = catalog_.ObsoleteBlocks();
  return write;
}

SpanLayout Maintenance::LayoutOf(const Version& version) const {
  return LayOutSpans(options_, version.manifest, environment_.clock.NowMs());
}

void Maintenance::FinishWrite(std::span<const BlockEntry> written) {
  for (const BlockEntry& block : written) bytes_written_ += block.stats.bytes;
  malloc_trim(0);  // Otherwise the allocator keeps the peak of the largest rewrite for good.
}

void Maintenance::MarkDamaged(const Version& version, std::span<const size_t> blocks) {
  for (const size_t block : blocks) {
    BlockFile& file = *version.files[block];
    absl::Status checked = block::VerifyBlock(environment_.fs, file.path(), [](uint64_t) {});
    if (!IsUnreadable(checked)) continue;
    // The bucket's copy stands in, unless a read has shown it to be damaged too.
    if (const RemoteBlock* remote = file.remote().get();
        remote != nullptr && (remote->is_uploaded() || absl::IsNotFound(checked))) {
      if (remote->health() != RemoteBlock::Health::kDamaged) continue;
      checked = absl::DataLossError(Cat("the bucket's copy of ", remote->name(), " is damaged"));
    }
    file.damaged = true;
    Log(LogLevel::kError, "a block is damaged; restore it from a backup, or run `millrace repair`",
        {{"err", checked}});
  }
}

void Maintenance::MarkTooManySeries(const Version& version, std::span<const size_t> blocks) {
  const size_t widest = *std::ranges::max_element(
      blocks, {}, [&](size_t block) { return version.manifest.blocks[block].stats.series; });
  version.files[widest]->too_many_series = true;
  Log(LogLevel::kWarn,
      "a block has too many series to be merged within --memory.limit, and stays as it is",
      {{"path", version.files[widest]->path()}});
}

absl::Status Maintenance::Rewrite(const Version& version, std::span<const size_t> blocks,
                                  const BlockExpiry& expiry) {
  const int64_t began_ms = environment_.clock.NowMs();
  const auto yield_to_flush = [this] { return YieldToFlush(); };
  MemoryBudget* const memory =
      options_.memory != nullptr ? &options_.memory->compaction() : nullptr;
  PartitionedWrite write = NewWrite(LayoutOf(version), memory, yield_to_flush);
  MemoryReservation for_threads = GrantThreads(write);
  auto written = WriteMergedBlocks(write, version, blocks, expiry.purge);
  for_threads.Release();
  // Each thread holds pages of every input, so one alone may fit into the budget.
  if (write.threads > 1 &&
      (absl::IsOutOfRange(written.status()) || absl::IsUnavailable(written.status()))) {
    write.threads = 1;
    written = WriteMergedBlocks(write, version, blocks, expiry.purge);
  }
  if (IsUnreadable(written.status())) MarkDamaged(version, blocks);
  MR_TRY(Annotate(written.status(), "rewriting blocks"));
  FinishWrite(*written);

  for (BlockEntry& block : *written) block.expiry_checksum = expiry.purge_checksum;
  MR_TRY(catalog_.Commit([&](Manifest& manifest) {
    auto place = manifest.blocks.end();
    for (const size_t block : blocks)
      place = manifest.blocks.erase(FindBlock(manifest, version.manifest.blocks[block].name));
    manifest.blocks.insert(place, written->begin(), written->end());
  }));
  Log(LogLevel::kInfo, "compacted blocks",
      {{"from", blocks.size()},
       {"to", written->size()},
       {"blocks_to_convert",
        std::ranges::count(catalog_.current()->manifest.blocks, 1U, &BlockEntry::format_version)},
       {"duration_ms", environment_.clock.NowMs() - began_ms}});
  return absl::OkStatus();
}

// Rewrites a block without its deleted and expired samples. If it has none, only records that in
// the manifest.
absl::Status Maintenance::Purge(const Version& version, size_t block, const BlockExpiry& expiry) {
  MR_TRY(CheckStopped());
  DeletePredicates deletions = version.TombstonesOf(block);
  std::ranges::copy(expiry.purge, std::back_inserter(deletions));
  absl::StatusOr<bool> affected =
      MayHoldDeleted(version.files[block]->queryable(), deletions, {.cancelled = &stopped_});
  if (affected.ok() && !*affected) affected = version.HoldsDeletedMetadata(block);
  if (IsUnreadable(affected.status())) MarkDamaged(version, {&block, 1});
  MR_TRY(affected.status());
  if (*affected) MR_TRY(CheckRoomToFetch(version, block, disk_));
  const auto began = std::chrono::steady_clock::now();
  if (*affected)
    return options_.metrics->compactions.Record(began, Rewrite(version, {&block, 1}, expiry));
  MR_TRY(YieldToFlush());  // After a backfill, thousands of blocks may come this way in a row.
  return catalog_.Commit([&](Manifest& manifest) {
    const auto entry = FindBlock(manifest, version.manifest.blocks[block].name);
    entry->applied_tombstone_id = version.manifest.last_tombstone;
    entry->expiry_checksum = expiry.purge_checksum;
  });
}

RetentionPlan Maintenance::PlanRetentionOf(const Version& version) const {
  const Timestamp reference = std::min(environment_.clock.NowMs(), version.newest_sample());
  return PlanStoredRetention(version.manifest, reference, committer_.wal_bytes());
}

absl::Status Maintenance::DropExpiredBlocks() {
  Version version;
  RetentionPlan plan;
  for (bool has_split = true; has_split;) {
    version = WithoutHeads(*catalog_.current());
    plan = PlanRetentionOf(version);
    MR_ASSIGN(has_split, SplitSpanAtSizeCutoff(version, plan));
  }
  const auto dropped = std::ranges::count(plan.blocks, true, &BlockExpiry::drop);
  if (dropped == 0) return absl::OkStatus();
  MR_TRY(catalog_.Commit([&](Manifest& manifest) {
    for (size_t block = 0; block < plan.blocks.size(); ++block) {
      if (plan.blocks[block].drop)
        manifest.blocks.erase(FindBlock(manifest, version.manifest.blocks[block].name));
    }
    if (plan.size_cutoff == kMinTime) return;
    // A block that spans the cutoff may hold older values of dropped samples, which must not
    // reappear.
    manifest.size_cutoff = std::max(manifest.size_cutoff, plan.size_cutoff);
    manifest.AddTombstone({.any_of = {Selector()}, .range = {kMinTime, plan.size_cutoff - 1}},
                          catalog_.current()->heads.back().generation - 1);
  }));
  options_.metrics->expired_blocks.Add(dropped);
  Log(LogLevel::kInfo, "retention dropped blocks", {{"blocks", dropped}});
  return absl::OkStatus();
}

absl::Status Maintenance::PurgeExpiredSeries() {
  while (true) {
    const Version version = WithoutHeads(*catalog_.current());
    const RetentionPlan plan = PlanRetentionOf(version);
    const size_t block = NextToPurge(version, plan);
    if (block == plan.blocks.size()) return absl::OkStatus();
    MR_TRY(Purge(version, block, plan.blocks[block]));
  }
}

absl::Status Maintenance::SplitSpansThatHoldUpRetention() {
  while (true) {
    MR_TRY(DropExpiredBlocks());
    disk_.Refresh();
    const Version version = WithoutHeads(*catalog_.current());
    const std::optional<size_t> block =
        SplitChooser(options_, version, LayoutOf(version), disk_.SpareBytes()).HeldUpByAge();
    if (!block) return absl::OkStatus();
    MR_TRY(Reshape(version, {&*block, 1}));
  }
}

// Without the split, a lowered size limit would drop far more than it has to. While the block
// cannot be split, `plan` is cut down to the older ones, whose space may do at the next round.
absl::StatusOr<bool> Maintenance::SplitSpanAtSizeCutoff(const Version& version,
                                                        RetentionPlan& plan) {
  size_limit_wait_ = absl::OkStatus();
  if (plan.size_cutoff == kMinTime) return false;
  const SpanLayout layout = LayoutOf(version);
  disk_.Refresh();
  const SplitChooser chooser(options_, version, layout, disk_.SpareBytes());
  const std::optional<size_t> block = chooser.AtSizeCutoff(plan.size_cutoff);
  if (!block) return false;
  const BlockEntry& entry = version.manifest.blocks[*block];
  const bool is_usable = version.files[*block]->is_usable();
  if (is_usable && chooser.HasRoomFor(*block) && !split_backoff_.IsPaused()) {
    const absl::Status split = split_backoff_.Record(Reshape(version, {&*block, 1}));
    if (split.ok()) return true;
    if (!absl::IsResourceExhausted(split)) return split;
  }
  DropOnlyBefore(entry.stats.range.min, version.manifest.blocks,
                 PlanRetentionOf(WithoutSizeLimits(version)), plan);
  if (std::ranges::any_of(plan.blocks, &BlockExpiry::drop)) return false;
  size_limit_wait_ = absl::ResourceExhaustedError(
      Cat("the store stays over --storage.tsdb.retention.size, since only a part of the block ",
          entry.name, " must go, and ",
          is_usable ? "the disk has no room to split it" : "it cannot be read or rewritten",
          ". It takes ", entry.stats.bytes, " bytes. To drop it whole, lower the limit by that"));
  if (!wait_log_backoff_.IsPaused())
    Log(LogLevel::kWarn, "retention waits", {{"err", wait_log_backoff_.Record(size_limit_wait_)}});
  return false;
}

// Merges come first, since they also convert what they merge.
std::vector<size_t> Maintenance::PlanRewrite(const Version& version) const {
  const Manifest& manifest = version.manifest;
  const SpanLayout layout = LayoutOf(version);
  const uint64_t spare_bytes = disk_.SpareBytes();
  // Snapshots keep the blocks that are replaced, so rewriting all of history could fill the disk.
  const uint64_t kept_free = std::min(disk_.last_reading().space.total_bytes / kFreeShareOfDisk,
                                      version.block_bytes() / 2);
  const uint64_t history_bytes = spare_bytes - std::min(spare_bytes, kept_free);
  std::vector<size_t> merge = PlanCompaction(
      manifest.blocks, layout,
      {environment_.clock.NowMs(), std::min(spare_bytes, MaxBlockBytes(manifest.retention.policy)),
       history_bytes},
      [&](size_t block) { return version.files[block]->is_usable(); });
  if (!merge.empty()) return merge;
  if (const auto block = SplitChooser(options_, version, layout, spare_bytes).HeldUpByAge())
    return {*block};
  for (size_t block = 0; block < manifest.blocks.size(); ++block) {
    const BlockEntry& entry = manifest.blocks[block];
    const bool is_old_format = entry.format_version < block::kFormatVersion;
    const uint64_t bytes = RewrittenBytes(entry);
    if (version.files[block]->is_usable() &&
        ((IsLostInBucket(*version.files[block]) && bytes <= spare_bytes) ||
         (is_old_format && bytes <= history_bytes)))
      return {block};
  }
  return {};
}

absl::Status Maintenance::Reshape(const Version& version, std::span<const size_t> blocks) {
  const auto began = std::chrono::steady_clock::now();
  absl::Status rewritten = Rewrite(version, blocks, {});
  if (absl::IsOutOfRange(rewritten)) {
    MarkTooManySeries(version, blocks);
    rewritten = absl::OkStatus();
  }
  return options_.metrics->compactions.Record(began, rewritten);
}

absl::Status Maintenance::Compact() {
  while (requests_ == 0) {
    MR_TRY(CheckStopped());
    MR_TRY(DropExpiredBlocks());
    {
      const Version version = WithoutHeads(*catalog_.current());
      const std::vector<size_t> blocks = PlanRewrite(version);
      if (blocks.empty()) break;
      MR_TRY(Reshape(version, blocks));
    }
    disk_.Refresh();  // The replaced files are gone, unless a read or a snapshot holds them.
  }
  return absl::OkStatus();
}

absl::Status Maintenance::RunDueWork() {
  MR_TRY(CheckStopped());
  const MutexLock lock(rewrite_mutex_);
  // A failed step does not hold up the next: dropping blocks may be what a flush needs.
  absl::Status status = FlushIfDue();
  status.Update(DropExpiredBlocks());
  if (!rewrite_backoff_.IsPaused()) {
    absl::Status rewritten = PurgeExpiredSeries();
    rewritten.Update(Compact());
    status.Update(rewrite_backoff_.Record(rewritten));
  }
  if (disk_.is_low())
    status.Update(committer_.ReleaseWal(catalog_.current()->manifest.replay_from));
  return status;
}

absl::Status Maintenance::RemoveExpired() {
  ++requests_;
  const absl::Cleanup done = [this] { --requests_; };
  const MutexLock lock(rewrite_mutex_);
  MR_TRY(SplitSpansThatHoldUpRetention());
  MR_TRY(PurgeExpiredSeries());
  if (!size_limit_wait_.ok()) MR_TRY(DropExpiredBlocks());  // The purges may have made room.
  return size_limit_wait_;
}

absl::Status Maintenance::CleanTombstones() {
  ++requests_;
  const absl::Cleanup done = [this] { --requests_; };
  // On a full disk the flush may fail, and the rewrites make room for it.
  FlushSealedHeads().IgnoreError();
  const MutexLock lock(rewrite_mutex_);
  std::vector<std::pair<uint64_t, std::string>> smallest_first;
  for (const auto version = catalog_.current();
       const BlockEntry& block : version->manifest.blocks) {
    smallest_first.emplace_back(block.stats.bytes, block.name);
  }
  std::ranges::sort(smallest_first);
  absl::Status status;
  for (const auto& [bytes, name] : smallest_first) {
    const Version version = WithoutHeads(*catalog_.current());
    const std::vector<BlockEntry>& blocks = version.manifest.blocks;
    const size_t block = std::ranges::find(blocks, name, &BlockEntry::name) - blocks.begin();
    if (version.TombstonesOf(block).empty()) continue;
    if (!status.ok() && version.files[block]->IsAway()) continue;  // Flushes wait for this loop.
    status.Update(Purge(version, block, {.purge_checksum = blocks[block].expiry_checksum}));
  }
  status.Update(FlushAndEraseWal());
  return status;
}

}  // namespace millrace::db
