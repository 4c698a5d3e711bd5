#include "storage/write_stats.h"

#include <algorithm>
#include <array>
#include <deque>
#include <mutex>

#include "base/clock.h"
#include "base/metrics.h"

namespace millrace::storage {
namespace {

constexpr size_t kMaxRejectionEntries = 50;
constexpr size_t kMaxRejectionMessageBytes = 2048;

enum FailureCause : uint8_t { kBadRequest, kUnauthorized, kUnavailable, kDiskFull, kStorageError };

// In the order of their enums.
constexpr auto kProtocolNames = std::to_array<std::string_view>({"remote_write", "import", "grpc"});
constexpr auto kRejectionNames = std::to_array<std::string_view>(
    {"labels", "malformed", "too_old", "too_new", "series_limit", "expired"});
constexpr auto kFailureNames = std::to_array<std::string_view>(
    {"bad_request", "unauthorized", "unavailable", "disk_full", "storage_error"});
static_assert(kRejectionNames.size() == kRejectionCauseCount);

FailureCause CauseOfFailure(const absl::Status& status) {
  switch (status.code()) {
    case absl::StatusCode::kInvalidArgument:
    case absl::StatusCode::kOutOfRange:
    case absl::StatusCode::kCancelled:
    case absl::StatusCode::kDeadlineExceeded:
      return kBadRequest;
    case absl::StatusCode::kUnauthenticated:
    case absl::StatusCode::kPermissionDenied:
      return kUnauthorized;
    case absl::StatusCode::kUnavailable:
      return kUnavailable;
    case absl::StatusCode::kResourceExhausted:
      return kDiskFull;
    default:
      return kStorageError;
  }
}

// All exist from the start, so that a rate shows the first refusal of a cause.
struct ProtocolCounters {
  explicit ProtocolCounters(std::string_view channel) : protocol(channel) {
    for (const std::string_view cause : kRejectionNames) {
      rejections.emplace_back(WithCause(cause, "millrace_write_refusals_total",
                                        "Samples or series that were refused, of requests whose "
                                        "rest was stored."));
    }
    for (const std::string_view cause : kFailureNames) {
      failures.emplace_back(WithCause(cause, "millrace_write_failures_total",
                                      "Write requests that were refused whole."));
    }
  }

  MetricName Named(const char* name, const char* help) const {
    return {name, help, {{"protocol", protocol}}};
  }
  MetricName WithCause(std::string_view cause, const char* name, const char* help) const {
    return {name, help, {{"cause", std::string(cause)}, {"protocol", protocol}}};
  }

  const std::string protocol;
  CounterMetric samples{
      Named("millrace_written_samples_total", "Samples that were stored, histograms included.")};
  CounterMetric exemplars{Named("millrace_written_exemplars_total", "Exemplars that were stored.")};
  CounterMetric late{Named("millrace_late_samples_total",
                           "Stored samples that came after a newer one of their series.")};
  std::deque<CounterMetric> rejections;
  std::deque<CounterMetric> failures;
};

std::array<ProtocolCounters, kProtocolNames.size()> protocol_counters = {
    ProtocolCounters(kProtocolNames[0]), ProtocolCounters(kProtocolNames[1]),
    ProtocolCounters(kProtocolNames[2])};

ProtocolCounters& CountersOf(const WriteClient& sender) {
  return protocol_counters[static_cast<size_t>(sender.channel)];
}

CounterMetric writes_refused_for_memory(
    {"millrace_memory_refused_writes_total",
     "Writes that the store answered with 503 to stay within its memory."});

std::mutex latest_rejections_mutex;
std::vector<RejectionEntry> latest_rejections;  // Newest first.

// A client has a new port for each connection.
std::string_view AddressWithoutPort(std::string_view address) {
  if (address.starts_with('[')) return address.substr(1, address.find(']') - 1);
  const size_t colon = address.find(':');
  return colon == address.rfind(':') ? address.substr(0, colon) : address;
}

void ListRejection(const WriteClient& sender, std::string_view cause, bool whole_request,
                   uint64_t count, std::string_view message) {
  const std::string_view protocol = kProtocolNames[static_cast<size_t>(sender.channel)];
  const std::string_view client = AddressWithoutPort(sender.client);
  const Timestamp now = SystemClock().NowMs();
  const std::lock_guard lock(latest_rejections_mutex);
  auto entry = std::ranges::find_if(latest_rejections, [&](const RejectionEntry& listed) {
    return listed.cause == cause && listed.protocol == protocol && listed.client == client;
  });
  if (entry == latest_rejections.end()) {
    if (latest_rejections.size() == kMaxRejectionEntries) latest_rejections.pop_back();
    latest_rejections.push_back({protocol, std::string(client), cause, whole_request, 0, now});
    entry = latest_rejections.end() - 1;
  }
  entry->count += count;
  entry->time = now;
  if (message.size() <= kMaxRejectionMessageBytes) {
    entry->message = message;
  } else {
    // The series comes first, and the cause last.
    entry->message = message.substr(0, kMaxRejectionMessageBytes / 2);
    entry->message.append("…").append(
        message.substr(message.size() - kMaxRejectionMessageBytes / 2));
  }
  std::rotate(latest_rejections.begin(), entry, entry + 1);
}

void RecordResult(const WriteClient& sender, const WriteResult& result) {
  if (!result.status.ok()) return RecordFailedWrite(sender, result.status);
  ProtocolCounters& counters = CountersOf(sender);
  counters.samples.Add(result.floats + result.histograms - result.dropped);
  if (result.exemplars > 0) counters.exemplars.Add(result.exemplars);
  if (result.late > 0) counters.late.Add(result.late);
  if (result.rejections.total() > 0) RecordRejections(sender, result.rejections);
}

}  // namespace

void RecordingAppender::Write(WriteBatch& batch, Done done) {
  sink_.Write(batch, [sender = sender_, done = std::move(done)](WriteResult result) mutable {
    RecordResult(sender, result);
    done(std::move(result));
  });
}

void RecordFailedWrite(const WriteClient& sender, const absl::Status& why) {
  const FailureCause cause = CauseOfFailure(why);
  CountersOf(sender).failures[cause].Add();
  ListRejection(sender, kFailureNames[cause], /*whole_request=*/true, 1,
                {why.message().data(), why.message().size()});
}

void RecordRejections(const WriteClient& sender, const Rejections& rejections) {
  for (size_t number = 0; number < kRejectionCauseCount; ++number) {
    const auto cause = static_cast<RejectionCause>(number);
    const auto example = std::ranges::find(rejections.first_few(), cause, &Rejection::cause);
    if (example == rejections.first_few().end()) continue;
    CountersOf(sender).rejections[number].Add(rejections.count(cause));
    ListRejection(sender, kRejectionNames[number], /*whole_request=*/false, rejections.count(cause),
                  example->message);
  }
}

void CountWriteRefusedForMemory() { writes_refused_for_memory.Add(); }

WriteTotals TotalWrites() {
  WriteTotals totals;
  for (const ProtocolCounters& counters : protocol_counters) {
    totals.samples += counters.samples.value();
    totals.late_samples += counters.late.value();
    for (const CounterMetric& counter : counters.rejections) totals.rejections += counter.value();
    for (const CounterMetric& counter : counters.failures) totals.rejections += counter.value();
  }
  return totals;
}

std::vector<RejectionEntry> LatestRejections() {
  const std::lock_guard lock(latest_rejections_mutex);
  return latest_rejections;
}

}  // namespace millrace::storage
