#include "db/inspect/store_meter.h"

#include <algorithm>

#include "db/cache/block_store.h"
#include "db/limits/memory_guard.h"
#include "db/retention/retention.h"

namespace millrace::db {
namespace {

bool HasUnflushedSamples(const Version& version) {
  return std::ranges::any_of(
      version.heads, [](const HeadEntry& entry) { return entry.head->store().samples() > 0; });
}

}  // namespace

HeadMemory StoreMeter::MeasureMemory() const {
  HeadMemory memory = {.cached_bytes = catalog_.cached_bytes()};
  if (options_.block_store != nullptr) memory.cached_bytes += options_.block_store->memory_bytes();
  for (const auto version = catalog_.current(); const HeadEntry& entry : version->heads) {
    memory.held_bytes += entry.head->bytes() + entry.head->cached_bytes();
    memory.flush_bytes = std::max<uint64_t>(memory.flush_bytes, entry.head->flush_bytes());
  }
  return memory;
}

DbStats StoreMeter::MeasureSizes() const {
  const std::shared_ptr<const Version> version = catalog_.current();
  DbStats stats = {.head_series = version->heads.back().head->index().size(),
                   .head_samples = version->heads.back().head->store().samples(),
                   .blocks = version->files.size(),
                   .block_bytes = version->block_bytes(),
                   .tombstones = version->manifest.tombstones.size()};
  for (const HeadEntry& entry : version->heads) stats.head_bytes += entry.head->bytes();
  stats.closed_heads = version->heads.size() - 1;
  for (const auto& file : version->files) stats.damaged_blocks += file->damaged;
  const DiskGuard::Reading disk = disk_.last_reading();
  stats.disk_total_bytes = disk.space.total_bytes;
  stats.disk_free_bytes = disk.space.free_bytes;
  stats.disk_reserve_bytes = disk.reserve_bytes;
  if (options_.memory != nullptr) stats.memory_limit_bytes = options_.memory->shares().limit;
  return stats;
}

StoreState StoreMeter::Describe(const DbStats& stats) const {
  const std::shared_ptr<const Version> version = catalog_.current();
  StoreState described =
      DescribeStore(*version, options_, stats, removed_,
                    growth_.BytesPerDay(HasUnflushedSamples(*version), clock_.NowMs()));
  const Timestamp reference = std::min(clock_.NowMs(), version->newest_sample());
  described.retention_span = {version->manifest.size_cutoff, reference};
  return described;
}

absl::Status StoreMeter::UpdateEstimates(absl::FunctionRef<absl::Status()> pause) {
  const int64_t now_ms = clock_.NowMs();
  Version version = *catalog_.current();
  growth_.Observe(version.manifest, HasUnflushedSamples(version), now_ms);
  const RetentionCutoffs cutoffs(version.manifest.retention.policy, now_ms,
                                 version.newest_sample());
  version.heads.clear();  // A long scan must not keep them in memory.
  MemoryBudget* const memory =
      options_.memory != nullptr ? &options_.memory->compaction() : nullptr;
  return removed_.Update(version, cutoffs, {.memory = memory, .cache_samples = false}, pause);
}

}  // namespace millrace::db
