#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "base/metrics.h"
#include "base/mutex.h"
#include "storage/write.h"

namespace millrace::storage {

enum class IngestProtocol : uint8_t { kRemoteWrite, kImport, kGrpc, kOtlp };

struct WriteClient {
  IngestProtocol channel;
  std::string_view client;  // Its address, with or without a port.
  std::string_view tenant;  // The one that may see its refusals, if any.
};

struct WriteTotals {
  uint64_t samples = 0;  // Stored.
  uint64_t late_samples = 0;
  uint64_t rejections = 0;  // Of samples and series.
  uint64_t requests = 0;  // Of which anything could be stored. An import makes one for each batch.
  uint64_t failed_requests = 0;  // Without those of a backfill that must wait.
};

// The refusals of one cause that one client met.
struct RejectionEntry {
  std::string_view protocol;
  std::string client;
  std::string_view cause;
  bool whole_request = false;
  uint64_t count = 0;
  Timestamp first_time = 0;
  Timestamp time = 0;
  std::string message;  // The newest.
  std::string tenant;
};

// An Unavailable that is counted under a cause of its own, since slowing a backfill is no fault.
absl::Status BackfillMustWait(absl::string_view message);
bool IsBackfillWait(const absl::Status& status);
// The same for holding back one tenant.
absl::Status TenantMustWait(absl::string_view message);
bool IsTenantWait(const absl::Status& status);

// The outcome of a server's writes, by any protocol: the counters at /metrics, and the latest
// rejections. Thread-safe. A batch that is stored in full costs a few atomic adds.
class WriteStats {
 public:
  explicit WriteStats(MetricRegistry* registry);

  void Record(const WriteClient& sender, const WriteResult& result);
  // These two are for what never reached an appender. The code of `why` gives the cause.
  void RecordFailure(const WriteClient& sender, const absl::Status& why);
  void RecordRejections(const WriteClient& sender, const Rejections& rejections);

  WriteTotals Totals() const;
  // Newest first. With `of_tenant`, only those whose tenant it accepts.
  std::vector<RejectionEntry> LatestRejections() const;
  std::vector<RejectionEntry> LatestRejections(
      absl::FunctionRef<bool(std::string_view)> of_tenant) const;

 private:
  // All exist from the start, so that a rate shows the first rejection of a cause.
  struct Counters {
    Counters(MetricRegistry* registry, const std::string& protocol);

    CounterMetric samples;
    CounterMetric exemplars;
    CounterMetric late;
    std::deque<CounterMetric> rejections;  // By cause.
    std::deque<CounterMetric> failures;    // By cause.
  };

  void List(const WriteClient& sender, std::string_view cause, bool whole_request, uint64_t count,
            std::string_view message);

  std::deque<Counters> counters_;  // By IngestProtocol.
  std::atomic<uint64_t> requests_ = 0;
  mutable Mutex mutex_;
  std::vector<RejectionEntry> latest_ ABSL_GUARDED_BY(mutex_);
};

// Records the result of each batch before it passes that on. It may be destroyed before its writes
// finish, but `stats` and the texts of `sender` may not.
class RecordingAppender final : public Appender {
 public:
  RecordingAppender(Appender& sink, WriteStats& stats, WriteClient sender)
      : sink_(sink), stats_(stats), sender_(sender) {}

  void Write(WriteBatch& batch, Done done) override;

 private:
  Appender& sink_;
  WriteStats& stats_;
  const WriteClient sender_;
};

}  // namespace millrace::storage
