#pragma once

#include <atomic>
#include <cstdint>
#include <string>
#include <string_view>

#include "base/clock.h"
#include "base/metrics.h"
#include "block/remote_file.h"
#include "db/cache/fetch_memory.h"
#include "db/cache/outage_gate.h"
#include "db/cache/range_cache.h"
#include "objstore/bucket.h"

namespace millrace::db {

// What the remote blocks of one database share.
struct RemoteAccess {
  const Clock& clock;
  objstore::Bucket& bucket;
  Executor& workers;
  RangeCache& cache;
  MetricRegistry* const registry;
  FetchMemory memory;

  OutageGate gate{std::chrono::seconds(2)};
  std::atomic<bool> stopped = false;
  std::atomic<int64_t> failed_ms = kMinTime;  // Of the last request, unless it was answered.

  CounterMetric reads{registry,
                      {"millrace_objstore_reads_total",
                       "Ranges of blocks that were asked of the bucket, the scrub's included."}};
  CounterMetric read_bytes{registry,
                           {"millrace_objstore_read_bytes_total", "The bytes of those ranges."}};
  CounterMetric read_failures{
      registry, {"millrace_objstore_read_failures_total", "Ranges that the bucket did not give."}};
  LatencyMetric read_duration{registry,
                              {"millrace_objstore_read_duration_seconds",
                               "Reading one range from the bucket, with its retries."}};
  CounterMetric damaged_copies{
      registry,
      {"millrace_objstore_cache_damaged_total",
       "Local files and cached ranges that failed a checksum, and were read from the bucket."}};
};

// One block of a database that has a bucket: where it lies, and how its object is read.
// Thread-safe.
class RemoteBlock final : public block::RemoteFile {
 public:
  // What is known of the object.
  enum class Health : uint8_t { kSound, kMissing, kDamaged };

  // `access` must outlive it.
  RemoteBlock(RemoteAccess& access, std::string name, uint64_t size, bool is_local)
      : access_(access), name_(std::move(name)), size_(size), is_local_(is_local) {}

  const std::string& name() const { return name_; }
  Health health() const { return health_; }
  // Whether the bucket is known to have it, so that the local file may go.
  bool is_uploaded() const { return is_uploaded_ && health_ == Health::kSound; }
  void MarkUploaded() { is_uploaded_ = true; }
  void MarkEvicted() { is_local_ = false; }
  // Whether a read would need the bucket, and one failed a short while ago. Background work then
  // leaves the block alone, since flushes wait behind it.
  bool IsAway() const;

  // One request, which bypasses the cache. A context without a deadline gets one. The bytes count
  // as memory until `use` has returned.
  absl::Status GetAndUse(block::PageRef range, const storage::ReadContext& context,
                         absl::FunctionRef<absl::Status(std::string)> use);
  // Writes the object to a new file, and syncs it.
  absl::Status Download(io::FileSystem& fs, const std::string& path);
  // For a block that has been replaced, and that nobody reads.
  void DropCached() { access_.cache.Forget(name_); }

  uint64_t size() const override { return size_; }
  bool is_local() const override { return is_local_; }
  bool StandsIn(const absl::Status& local_error) override;
  bool Has(block::PageRef range) override { return access_.cache.Has(name_, range); }
  absl::Status Fetch(std::vector<block::PageRef> ranges,
                     const storage::ReadContext& context) override;
  absl::Status Read(uint64_t offset, std::span<char> out,
                    const storage::ReadContext& context) override;
  void Forget(block::PageRef range) override;
  void ReportDamage(const absl::Status& damage) override;
  Executor& workers() const override { return access_.workers; }
  uint64_t prefetch_bytes() const override;

 private:
  absl::StatusOr<std::string> Get(block::PageRef range, const storage::ReadContext& context);
  objstore::CallContext Bound(const storage::ReadContext& context) const;
  absl::Status Explain(const absl::Status& error, const storage::ReadContext& context);
  absl::Status FetchUnclaimed(std::span<const block::PageRef> ranges,
                              const storage::ReadContext& context);

  RemoteAccess& access_;
  const std::string name_;
  const uint64_t size_;
  std::atomic<bool> is_local_;
  std::atomic<bool> is_uploaded_ = false;
  std::atomic<bool> has_damaged_file_ = false;
  std::atomic<Health> health_ = Health::kSound;
  std::atomic<int64_t> missed_ms_ = kMinTime;  // When the bucket last said that it lacks it.
};

}  // namespace millrace::db
