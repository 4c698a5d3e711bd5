#include "storage/write_stats.h"

#include <algorithm>
#include <array>
#include <deque>
#include <mutex>

#include "base/clock.h"
#include "base/metrics.h"

namespace millrace {
namespace {

constexpr size_t kMostRefusalEntries = 50;
constexpr size_t kMostRefusalMessageBytes = 2048;

enum FailureCause : uint8_t { kBadRequest, kUnauthorized, kUnavailable, kDiskFull, kStorageError };

// In the order of their enums.
constexpr auto kChannelNames = std::to_array<std::string_view>({"remote_write", "import", "grpc"});
constexpr auto kRefusalNames = std::to_array<std::string_view>(
    {"labels", "malformed", "too_old", "too_new", "series_limit", "expired"});
constexpr auto kFailureNames = std::to_array<std::string_view>(
    {"bad_request", "unauthorized", "unavailable", "disk_full", "storage_error"});
static_assert(kRefusalNames.size() == kRefusalCauseCount);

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
struct ChannelCounters {
  explicit ChannelCounters(std::string_view channel) : protocol(channel) {
    for (const std::string_view cause : kRefusalNames) {
      refusals.emplace_back(WithCause(cause, "millrace_write_refusals_total",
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
  std::deque<CounterMetric> refusals;
  std::deque<CounterMetric> failures;
};

std::array<ChannelCounters, kChannelNames.size()> channel_counters = {
    ChannelCounters(kChannelNames[0]), ChannelCounters(kChannelNames[1]),
    ChannelCounters(kChannelNames[2])};

ChannelCounters& CountersOf(const WriteSender& sender) {
  return channel_counters[static_cast<size_t>(sender.channel)];
}

CounterMetric writes_refused_for_memory(
    {"millrace_memory_refused_writes_total",
     "Writes that the store answered with 503 to stay within its memory."});

std::mutex latest_refusals_mutex;
std::vector<RefusalEntry> latest_refusals;  // Newest first.

// A client has a new port for each connection.
std::string_view AddressWithoutPort(std::string_view address) {
  if (address.starts_with('[')) return address.substr(1, address.find(']') - 1);
  const size_t colon = address.find(':');
  return colon == address.rfind(':') ? address.substr(0, colon) : address;
}

void ListRefusal(const WriteSender& sender, std::string_view cause, bool whole_request,
                 uint64_t count, std::string_view message) {
  const std::string_view protocol = kChannelNames[static_cast<size_t>(sender.channel)];
  const std::string_view client = AddressWithoutPort(sender.client);
  const Timestamp now = SystemClock().NowMs();
  const std::lock_guard lock(latest_refusals_mutex);
  auto entry = std::ranges::find_if(latest_refusals, [&](const RefusalEntry& listed) {
    return listed.cause == cause && listed.protocol == protocol && listed.client == client;
  });
  if (entry == latest_refusals.end()) {
    if (latest_refusals.size() == kMostRefusalEntries) latest_refusals.pop_back();
    latest_refusals.push_back({protocol, std::string(client), cause, whole_request, 0, now});
    entry = latest_refusals.end() - 1;
  }
  entry->count += count;
  entry->time = now;
  if (message.size() <= kMostRefusalMessageBytes) {
    entry->message = message;
  } else {
    // The series comes first, and the cause last.
    entry->message = message.substr(0, kMostRefusalMessageBytes / 2);
    entry->message.append("…").append(
        message.substr(message.size() - kMostRefusalMessageBytes / 2));
  }
  std::rotate(latest_refusals.begin(), entry, entry + 1);
}

void RecordResult(const WriteSender& sender, const WriteResult& result) {
  if (!result.status.ok()) return RecordFailedWrite(sender, result.status);
  ChannelCounters& counters = CountersOf(sender);
  counters.samples.Add(result.floats + result.histograms - result.dropped);
  if (result.exemplars > 0) counters.exemplars.Add(result.exemplars);
  if (result.late > 0) counters.late.Add(result.late);
  if (result.refusals.total() > 0) RecordRefusals(sender, result.refusals);
}

}  // namespace

void RecordingSink::Write(WriteBatch& batch, Done done) {
  sink_.Write(batch, [sender = sender_, done = std::move(done)](WriteResult result) mutable {
    RecordResult(sender, result);
    done(std::move(result));
  });
}

void RecordFailedWrite(const WriteSender& sender, const absl::Status& why) {
  const FailureCause cause = CauseOfFailure(why);
  CountersOf(sender).failures[cause].Add();
  ListRefusal(sender, kFailureNames[cause], /*whole_request=*/true, 1,
              {why.message().data(), why.message().size()});
}

void RecordRefusals(const WriteSender& sender, const Refusals& refusals) {
  for (size_t number = 0; number < kRefusalCauseCount; ++number) {
    const auto cause = static_cast<RefusalCause>(number);
    const auto example = std::ranges::find(refusals.first_few(), cause, &Refusal::cause);
    if (example == refusals.first_few().end()) continue;
    CountersOf(sender).refusals[number].Add(refusals.count(cause));
    ListRefusal(sender, kRefusalNames[number], /*whole_request=*/false, refusals.count(cause),
                example->message);
  }
}

void CountWriteRefusedForMemory() { writes_refused_for_memory.Add(); }

WriteTotals TotalWrites() {
  WriteTotals totals;
  for (const ChannelCounters& counters : channel_counters) {
    totals.samples += counters.samples.value();
    totals.late_samples += counters.late.value();
    for (const CounterMetric& counter : counters.refusals) totals.refusals += counter.value();
    for (const CounterMetric& counter : counters.failures) totals.refusals += counter.value();
  }
  return totals;
}

std::vector<RefusalEntry> LatestRefusals() {
  const std::lock_guard lock(latest_refusals_mutex);
  return latest_refusals;
}

}  // namespace millrace
