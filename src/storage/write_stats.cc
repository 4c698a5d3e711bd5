#include "storage/write_stats.h"

#include <algorithm>
#include <array>

#include "base/clock.h"

namespace millrace::storage {
namespace {

constexpr size_t kMaxRejectionEntries = 50;  // Of one tenant, and in one answer.
constexpr size_t kMaxRejectionEntriesInAll = 1000;
constexpr size_t kMaxRejectionMessageBytes = 2048;
constexpr absl::string_view kBackfillPayload = "millrace/backfill";
constexpr absl::string_view kTenantPayload = "millrace/tenant";

enum FailureCause : uint8_t {
  kBadRequest,
  kUnauthorized,
  kUnavailable,
  kDiskFull,
  kStorageError,
  kBackfill,
  kTenantLimit
};

// In the order of their enums.
constexpr auto kProtocolNames =
    std::to_array<std::string_view>({"remote_write", "import", "grpc", "otlp"});
constexpr auto kRejectionNames = std::to_array<std::string_view>(
    {"labels", "malformed", "too_old", "too_new", "series_limit", "expired"});
constexpr auto kFailureNames =
    std::to_array<std::string_view>({"bad_request", "unauthorized", "unavailable", "disk_full",
                                     "storage_error", "backfill", "tenant_limit"});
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
      if (IsTenantWait(status)) return kTenantLimit;
      return IsBackfillWait(status) ? kBackfill : kUnavailable;
    case absl::StatusCode::kResourceExhausted:
      return kDiskFull;
    default:
      return kStorageError;
  }
}

// A client has a new port for each connection.
std::string_view AddressWithoutPort(std::string_view address) {
  if (address.starts_with('[')) return address.substr(1, address.find(']') - 1);
  const size_t colon = address.find(':');
  return colon == address.rfind(':') ? address.substr(0, colon) : address;
}

}  // namespace

absl::Status BackfillMustWait(absl::string_view message) {
  absl::Status status = absl::UnavailableError(message);
  status.SetPayload(kBackfillPayload, {});
  return status;
}

bool IsBackfillWait(const absl::Status& status) {
  return status.GetPayload(kBackfillPayload).has_value();
}

absl::Status TenantMustWait(absl::string_view message) {
  absl::Status status = absl::UnavailableError(message);
  status.SetPayload(kTenantPayload, {});
  return status;
}

bool IsTenantWait(const absl::Status& status) {
  return status.GetPayload(kTenantPayload).has_value();
}

WriteStats::Counters::Counters(MetricRegistry* registry, const std::string& protocol)
    : samples(registry, {"millrace_written_samples_total",
                         "Samples that were stored, histograms included.",
                         {{"protocol", protocol}}}),
      exemplars(registry, {"millrace_written_exemplars_total",
                           "Exemplars that were stored.",
                           {{"protocol", protocol}}}),
      late(registry, {"millrace_late_samples_total",
                      "Stored samples that came out of order, or over a minute behind the newest.",
                      {{"protocol", protocol}}}) {
  const auto add = [&](auto& counters, auto causes, const char* name, const char* help) {
    for (const std::string_view cause : causes) {
      counters.emplace_back(
          registry,
          MetricName{name, help, {{"cause", std::string(cause)}, {"protocol", protocol}}});
    }
  };
  add(rejections, kRejectionNames, "millrace_write_refusals_total",
      "Samples or series that were refused, of requests whose rest was stored.");
  add(failures, kFailureNames, "millrace_write_failures_total",
      "Write requests that were refused whole.");
}

WriteStats::WriteStats(MetricRegistry* registry) {
  for (const std::string_view name : kProtocolNames)
    counters_.emplace_back(registry, std::string(name));
}

void WriteStats::List(const WriteClient& sender, std::string_view cause, bool whole_request,
                      uint64_t count, std::string_view message) {
  const std::string_view protocol = kProtocolNames[static_cast<size_t>(sender.channel)];
  const std::string_view client = AddressWithoutPort(sender.client);
  const Timestamp now = SystemClock().NowMs();
  const MutexLock lock(mutex_);
  auto entry = std::ranges::find_if(latest_, [&](const RejectionEntry& listed) {
    return listed.cause == cause && listed.protocol == protocol && listed.client == client &&
           listed.tenant == sender.tenant;
  });
  if (entry == latest_.end()) {
    size_t own = 0;
    std::erase_if(latest_, [&](const RejectionEntry& listed) {
      return listed.tenant == sender.tenant && ++own >= kMaxRejectionEntries;
    });
    if (latest_.size() == kMaxRejectionEntriesInAll) latest_.pop_back();
    latest_.push_back({protocol, std::string(client), cause, whole_request, 0, now});
    latest_.back().tenant = sender.tenant;
    entry = latest_.end() - 1;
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
  std::rotate(latest_.begin(), entry, entry + 1);
}

void WriteStats::Record(const WriteClient& sender, const WriteResult& result) {
  if (!result.status.ok()) return RecordFailure(sender, result.status);
  Counters& counters = counters_[static_cast<size_t>(sender.channel)];
  requests_.fetch_add(1, std::memory_order_relaxed);
  counters.samples.Add(result.floats + result.histograms - result.dropped);
  if (result.exemplars > 0) counters.exemplars.Add(result.exemplars);
  if (result.late > 0) counters.late.Add(result.late);
  if (result.rejections.total() > 0) RecordRejections(sender, result.rejections);
}

void RecordingAppender::Write(WriteBatch& batch, Done done) {
  sink_.Write(batch, [stats = &stats_, sender = sender_,
                      done = std::move(done)](WriteResult result) mutable {
    stats->Record(sender, result);
    done(std::move(result));
  });
}

void WriteStats::RecordFailure(const WriteClient& sender, const absl::Status& why) {
  const FailureCause cause = CauseOfFailure(why);
  counters_[static_cast<size_t>(sender.channel)].failures[cause].Add();
  List(sender, kFailureNames[cause], /*whole_request=*/true, 1,
       {why.message().data(), why.message().size()});
}

void WriteStats::RecordRejections(const WriteClient& sender, const Rejections& rejections) {
  for (size_t number = 0; number < kRejectionCauseCount; ++number) {
    const auto cause = static_cast<RejectionCause>(number);
    const auto example = std::ranges::find(rejections.first_few(), cause, &Rejection::cause);
    if (example == rejections.first_few().end()) continue;
    counters_[static_cast<size_t>(sender.channel)].rejections[number].Add(rejections.count(cause));
    List(sender, kRejectionNames[number], /*whole_request=*/false, rejections.count(cause),
         example->message);
  }
}

WriteTotals WriteStats::Totals() const {
  WriteTotals totals = {.requests = requests_};
  for (const Counters& counters : counters_) {
    totals.samples += counters.samples.value();
    totals.late_samples += counters.late.value();
    for (const CounterMetric& counter : counters.rejections) totals.rejections += counter.value();
    for (size_t cause = 0; cause < counters.failures.size(); ++cause) {
      if (cause != kBackfill) totals.failed_requests += counters.failures[cause].value();
    }
  }
  return totals;
}

std::vector<RejectionEntry> WriteStats::LatestRejections() const {
  return LatestRejections([](std::string_view) { return true; });
}

std::vector<RejectionEntry> WriteStats::LatestRejections(
    absl::FunctionRef<bool(std::string_view)> of_tenant) const {
  std::vector<RejectionEntry> shown;
  const MutexLock lock(mutex_);
  for (const RejectionEntry& entry : latest_) {
    if (shown.size() < kMaxRejectionEntries && of_tenant(entry.tenant)) shown.push_back(entry);
  }
  return shown;
}

}  // namespace millrace::storage
