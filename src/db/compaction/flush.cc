#include "db/compaction/maintenance.h"

#include <algorithm>

#include <absl/cleanup/cleanup.h>

#include "base/executor.h"
#include "base/log.h"
#include "base/machine.h"
#include "db/limits/memory_guard.h"

namespace millrace::db {
namespace {

// Past this, the part of a block's work that is done in turns is the bound.
constexpr size_t kMaxWriteThreads = 8;
constexpr uint64_t kBytesPerWriteThread = 16 << 20;

// The last tombstone that does not apply to the head of `generation`. It may have been committed
// during the head's flush, and must not apply to the new blocks either.
TombstoneId LastTombstoneThatSpares(const Manifest& manifest, Generation generation) {
  TombstoneId last = 0;
  for (const Tombstone& tombstone : manifest.tombstones) {
    if (tombstone.max_generation < generation) last = tombstone.id;
  }
  return last;
}

}  // namespace

// A flush must not fail for want of memory, so it has no budget. The memory for one block of the
// whole head is always set aside. It takes more only if that is spare, and else makes more passes.
MemoryReservation Maintenance::LimitOpenBlocks(const head::Head& head, PartitionedWrite& write) {
  if (options_.memory == nullptr) return MemoryReservation();
  const uint64_t more_blocks =
      std::max<size_t>(write.layout.CountSpans(head.store().range(), kMaxOpenBlocks), 1) - 1;
  const uint64_t whole = head.flush_bytes();
  const uint64_t share = std::max(whole, options_.memory->shares().flush());
  MemoryReservation spare =
      options_.memory->ReserveSpare(std::min(more_blocks * whole, share - whole));
  write.whole_block_bytes = whole;
  write.max_open_bytes = whole + spare.bytes();
  return spare;
}

// Half of the cores are left to writes and queries. A database that has been given one thread, as
// in a simulation, starts no more.
MemoryReservation Maintenance::GrantThreads(PartitionedWrite& write) const {
  if (options_.memory == nullptr || environment_.commits.concurrency() == 1)
    return MemoryReservation();
  const uint64_t more =
      std::min<uint64_t>(std::min((UsableCores() + 1) / 2, kMaxWriteThreads) - 1,
                         options_.memory->shares().flush() / 2 / kBytesPerWriteThread);
  MemoryReservation spare = options_.memory->ReserveSpare(more * kBytesPerWriteThread);
  write.threads = 1 + spare.bytes() / kBytesPerWriteThread;
  return spare;
}

absl::Status Maintenance::FlushHead(const Version& version, Generation next) {
  const HeadEntry& entry = version.heads.front();
  WriteCpuTimes cpu_times;
  const absl::Cleanup count_serial_time = [&, began = ThreadCpuTime()] {
    options_.metrics->serial_flush.Add(ThreadCpuTime() - began - cpu_times.shared +
                                       cpu_times.in_turns);
  };
  const int64_t began_ms = environment_.clock.NowMs();
  const auto check_stopped = [this] { return CheckStopped(); };
  const head::SampleStore& store = entry.head->store();
  const block::BlockStats estimate = {store.range(), entry.head->index().size(), store.samples(),
                                      store.stream_bytes()};
  PartitionedWrite write =
      NewWrite(LayOutSpans(options_, version.manifest, began_ms, estimate), nullptr, check_stopped);
  write.cpu_times = &cpu_times;
  MemoryReservation spare = LimitOpenBlocks(*entry.head, write);
  MemoryReservation for_threads = GrantThreads(write);
  MR_ASSIGN(std::vector<BlockEntry> written, WriteHead(write, version, 0, began_ms));
  FinishWrite(written);
  spare.Release();
  for_threads.Release();
  MR_TRY(catalog_.Commit([&](Manifest& manifest) {
    const TombstoneId spared = LastTombstoneThatSpares(manifest, entry.generation);
    for (BlockEntry& block : written)
      block.applied_tombstone_id = std::max(block.applied_tombstone_id, spared);
    manifest.blocks.insert(manifest.blocks.end(), written.begin(), written.end());
    manifest.newest_sample = std::max(manifest.newest_sample, entry.head->store().newest_sample());
    if (!entry.sealed_at) return;
    manifest.replay_from = std::max(manifest.replay_from, *entry.sealed_at);
    manifest.wal_since_ms = began_ms;
    manifest.first_generation = next;
  }));
  Log(LogLevel::kInfo, "flushed the head",
      {{"series", entry.head->index().size()},
       {"samples", entry.head->store().samples()},
       {"blocks", written.size()},
       {"threads", write.threads},
       {"duration_ms", environment_.clock.NowMs() - began_ms}});
  return entry.sealed_at ? committer_.ReleaseWal(*entry.sealed_at) : absl::OkStatus();
}

absl::Status Maintenance::FlushInParts(ReplaySource source, const std::vector<LoggedHead>& heads) {
  Log(LogLevel::kWarn,
      "the WAL holds more than --memory.limit or a head has room for; flushing it in parts");
  const uint64_t part_bytes =
      options_.memory != nullptr ? options_.memory->shares().one_head() : UINT64_MAX;
  for (size_t i = 0; i < heads.size(); source.from = heads[i++].end) {
    const Generation next = i + 1 < heads.size() ? heads[i + 1].generation
                                                 : catalog_.current()->heads.front().generation;
    const auto flush = [&](std::shared_ptr<head::Head> part, bool is_last) {
      const MutexLock lock(flush_mutex_);
      Version version = *catalog_.current();
      version.heads = {{heads[i].generation, std::move(part)}};
      if (is_last) version.heads.front().sealed_at = heads[i].end;
      return FlushHead(version, next);
    };
    MR_TRY(ReplayInParts(source, heads[i], part_bytes, flush));
  }
  return absl::OkStatus();
}

absl::Status Maintenance::FlushSealedHeads() {
  const MutexLock lock(flush_mutex_);
  // Skip heads that are sealed meanwhile, or steady writes could keep the caller here forever.
  const Generation open = catalog_.current()->heads.back().generation;
  while (true) {
    const std::shared_ptr<const Version> version = catalog_.current();
    if (version->heads.front().generation >= open || !version->heads.front().sealed_at)
      return absl::OkStatus();
    MR_TRY(CheckStopped());
    const auto began = std::chrono::steady_clock::now();
    const absl::Status flushed =
        options_.metrics->flushes.Record(began, FlushHead(*version, version->heads[1].generation));
    committer_.RecordFlushResult(flushed);
    MR_TRY(Annotate(flushed, "flushing the head"));
  }
}

// Every record before the fresh segment belongs to a head that is then closed and flushed.
absl::Status Maintenance::FlushAndEraseWal() {
  MR_ASSIGN(const wal::WalPosition fresh, committer_.StartFreshSegment());
  committer_.CloseHead();
  MR_TRY(FlushSealedHeads());
  MR_TRY(catalog_.Commit(
      [&](Manifest& manifest) { manifest.replay_from = std::max(manifest.replay_from, fresh); }));
  return committer_.ReleaseWal(fresh);
}

absl::Status Maintenance::FlushIfDue() {
  if (!catalog_.current()->heads.front().sealed_at || flush_backoff_.IsPaused())
    return absl::OkStatus();
  return flush_backoff_.Record(FlushSealedHeads());
}

absl::Status Maintenance::YieldToFlush() {
  if (const absl::Status flushed = FlushIfDue(); !flushed.ok())
    Log(LogLevel::kError, "a flush failed", {{"err", flushed}});
  return CheckStopped();
}

}  // namespace millrace::db
