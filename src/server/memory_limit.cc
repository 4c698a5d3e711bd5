#include "server/memory_limit.h"

#include <malloc.h>

#include <algorithm>
#include <chrono>

#include "base/log.h"
#include "base/machine.h"
#include "base/text.h"

namespace millrace::server {
namespace {

// By default, glibc keeps up to 64 MiB at the top of each arena, which malloc_trim() cannot
// release.
void BoundAllocatorSlack(uint64_t bytes) {
  constexpr uint64_t kArenasPerCore = 8;
  constexpr uint64_t kMinSlack = 2 << 20;
  constexpr uint64_t kUsualSlack = 64 << 20;
  const uint64_t arenas =
      std::clamp<uint64_t>(bytes / kMinSlack, 1, kArenasPerCore * UsableCores());
  const uint64_t slack = std::max(bytes / arenas, kMinSlack);
  mallopt(M_ARENA_MAX, static_cast<int>(arenas));
  if (slack >= kUsualSlack) return;
  mallopt(M_TRIM_THRESHOLD, static_cast<int>(slack));
  mallopt(M_MMAP_THRESHOLD, static_cast<int>(slack / 2));
}

// A full cache never gives memory back, so the largest write or read must fit beside it.
void SizeBlockCache(const db::MemoryShares& shares, db::DbOptions& options) {
  constexpr uint64_t kFixedBytes = 48 << 20;
  constexpr uint64_t kMaxSampleBytes = 64 << 20;
  const uint64_t most = (shares.limit - kFixedBytes) / 4;
  if (options.block_cache_bytes == kFollowsMemory) {
    options.block_cache_bytes = std::min(shares.block_cache(), most);
    options.block_cache_sample_bytes = std::min(shares.cached_samples(), kMaxSampleBytes);
  } else if (options.block_cache_bytes > most) {
    Log(LogLevel::kWarn,
        "--storage.tsdb.block-cache-bytes leaves too little of --memory.limit; using less",
        {{"asked", options.block_cache_bytes}, {"bytes", most}});
    options.block_cache_bytes = most;
  }
}

// vmagent sends requests of up to 8 MiB. Under a small limit, such a request is decoded alone, and
// may use the whole share for decoding.
uint64_t LargestAffordableWrite(const db::MemoryShares& shares) {
  constexpr uint64_t kUsualMaxBytes = 8 << 20;
  return std::max(shares.one_request(), std::min(kUsualMaxBytes, shares.decoding() / 4));
}

}  // namespace

absl::Status ShareOutMemory(db::MemoryGuard& guard, ServeOptions& options) {
  const db::MemoryShares& shares = guard.shares();
  if (shares.limit < kMinMemoryLimit) {
    return absl::FailedPreconditionError(
        Cat("the cgroup or the machine allows only ", shares.limit >> 20,
            "MB of memory, and Millrace needs at least 64MB (--memory.limit)"));
  }
  const auto fill = [](uint64_t& target, uint64_t usual, uint64_t share) {
    if (target == kFollowsMemory) target = std::min(usual, share);
  };
  const ServeOptions usual;
  api::ApiOptions& api = options.api;
  fill(options.db.head_max_bytes, UINT64_MAX, shares.one_head());
  SizeBlockCache(shares, options.db);
  if (api.write.max_decoded_bytes == kFollowsMemory) {
    api.write.max_decoded_bytes = usual.api.write.max_decoded_bytes;
    api.write.affordable_bytes = LargestAffordableWrite(shares);
  }
  fill(options.server.max_bytes_in_flight, usual.server.max_bytes_in_flight,
       shares.bodies_in_flight());
  fill(options.grpc.max_bytes_in_flight, usual.grpc.max_bytes_in_flight, shares.bodies_in_flight());
  options.server.connection_bytes = options.grpc.connection_bytes = shares.limit / 8;
  fill(api.query.max_memory_bytes, usual.api.query.max_memory_bytes, shares.reads());
  fill(api.query_api.cache_bytes, usual.api.query_api.cache_bytes, shares.limit / 32);
  api.query_api.cache_bytes = std::min(api.query_api.cache_bytes, shares.limit / 16);
  api.read.limits.max_request_bytes =
      std::min(api.read.limits.max_request_bytes, shares.one_read_request());
  // Otherwise a read that can never fit would be told to retry.
  api.query.max_memory_bytes = std::min(api.query.max_memory_bytes, shares.reads());

  options.db.memory = &guard;
  api.query.shared_memory = &guard.reads();
  options.rules.shared_memory = &guard.rules();
  api.write.memory = &guard.decoding();
  BoundAllocatorSlack(shares.allocator());
  return absl::OkStatus();
}

std::chrono::nanoseconds PauseAfterTrim(std::chrono::nanoseconds cost) {
  constexpr int kPausePerCost = 500;
  return std::clamp<std::chrono::nanoseconds>(cost * kPausePerCost, std::chrono::seconds(2),
                                              std::chrono::minutes(1));
}

MemoryWatch::MemoryWatch(db::MemoryGuard& guard, const db::Db& db,
                         std::function<size_t()> cached_bytes)
    : guard_(guard),
      db_(db),
      cached_bytes_(std::move(cached_bytes)),
      next_trim_(std::chrono::steady_clock::now() + PauseAfterTrim({})),
      thread_(NewThreadPool("memory", 1)) {
  Check();
  thread_->Post([this] {
    while (Pause()) Check();
  });
}

MemoryWatch::~MemoryWatch() {
  const MutexLock lock(mutex_);
  stopping_ = true;
  wake_.NotifyOne();
}

void MemoryWatch::Check() {
  constexpr std::chrono::milliseconds kTightTrimPause(200);
  // Each arena keeps the peak of the work that its threads have done, so without a trim the
  // process holds the sum of peaks that never met.
  if (std::chrono::steady_clock::now() >= (guard_.is_tight() ? next_tight_trim_ : next_trim_)) {
    const auto before = ThreadCpuTime();
    malloc_trim(0);
    const auto now = std::chrono::steady_clock::now();
    next_trim_ = now + PauseAfterTrim(ThreadCpuTime() - before);
    next_tight_trim_ = now + kTightTrimPause;
  }
  db::HeadMemory counted = db_.MeasureMemory();
  counted.cached_bytes += cached_bytes_();
  guard_.Update(ReadProcessMemory().anonymous_bytes, counted);
}

// Sleeps no longer than the fastest growth would need to use up the headroom.
bool MemoryWatch::Pause() {
  constexpr uint64_t kFastestGrowthPerMs = 4 << 20;
  const std::chrono::milliseconds pause(
      std::clamp<uint64_t>(guard_.headroom() / kFastestGrowthPerMs, 5, 1000));
  const auto deadline = std::chrono::steady_clock::now() + pause;
  const MutexLock lock(mutex_);
  while (!stopping_ && wake_.WaitUntil(mutex_, deadline)) {
  }
  return !stopping_;
}

}  // namespace millrace::server
