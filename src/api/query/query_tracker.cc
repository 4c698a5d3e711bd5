#include "api/query/query_tracker.h"

#include <algorithm>

#include <absl/strings/str_join.h>

#include "api/envelope.h"
#include "base/log.h"
#include "base/text.h"
#include "promql/parser/go_text.h"

namespace millrace::api {
namespace {

constexpr std::string_view kSucceeded = "success";
constexpr std::string_view kQueueFull = "queue_full";

// Truncates at a character boundary, and frees the memory of the longer text.
std::string Abridged(std::string text) {
  size_t end = QueryTracker::kMaxTextBytes;
  if (text.size() <= end) return text;
  while (end > 0 && (text[end] & 0xc0) == 0x80) --end;
  return Cat(std::string_view(text).substr(0, end), "…");
}

std::string ElapsedSeconds(QueryTracker::Time from, QueryTracker::Time to) {
  const auto micros = std::chrono::duration_cast<std::chrono::microseconds>(to - from);
  return promql::GoPlainFloat(static_cast<double>(micros.count()) / 1e6);
}

}  // namespace

QueryTracker::QueryTracker(MetricRegistry* registry, int64_t slow_ms,
                           const std::vector<std::string_view>& routes)
    : slow_(slow_ms),
      wait_(registry,
            {"millrace_query_wait_seconds", "How long queries and lookups waited for a turn."}),
      slow_count_(registry, {"millrace_slow_queries_total",
                             "Queries and lookups that ran for --query.slow-threshold or longer."}),
      samples_(registry,
               {"millrace_query_samples_total", "Samples that queries read from the storage."}),
      running_gauge_(registry, {"millrace_queries_running", "Queries and lookups that run now."},
                     [this] { return static_cast<double>(running_count_); }),
      waiting_gauge_(registry,
                     {"millrace_queries_waiting", "Queries and lookups that wait for a turn."},
                     [this] { return static_cast<double>(waiting_); }) {
  const auto add = [&](std::string_view outcome) {
    by_outcome_.try_emplace(outcome, registry,
                            MetricName{"millrace_queries_total",
                                       "Queries and lookups, by how they ended.",
                                       {{"outcome", std::string(outcome)}}});
  };
  for (const std::string_view route : routes) {
    latency_by_route_.try_emplace(
        route, registry,
        MetricName{"millrace_query_duration_seconds",
                   "How long queries and lookups took, with the wait for a turn.",
                   {{"route", std::string(route)}}});
  }
  add(kSucceeded);
  add(kQueueFull);
  for (int code = 1; code <= static_cast<int>(absl::StatusCode::kUnauthenticated); ++code) {
    add(ApiErrorType(static_cast<absl::StatusCode>(code)));
  }
}

void QueryTracker::Arrive(const tenancy::Scope& scope) {
  ++waiting_;
  if (scope.is_whole_store()) return;
  const MutexLock lock(mutex_);
  ++waiting_by_scope_[scope.key()];
}

void QueryTracker::StopWaiting(const tenancy::Scope& scope) {
  --waiting_;
  const auto own = waiting_by_scope_.find(scope.key());
  if (own != waiting_by_scope_.end() && --own->second == 0) waiting_by_scope_.erase(own);
}

void QueryTracker::TurnAway(const tenancy::Scope& scope) {
  by_outcome_.at(kQueueFull).Add();
  const MutexLock lock(mutex_);
  StopWaiting(scope);
}

absl::Status QueryTracker::Run(QuerySubject subject,
                               absl::FunctionRef<absl::Status(promql::QueryProgress&)> work) {
  // The entry is spliced from list to list, so that its address never changes.
  std::list<Entry> own(1);
  const auto entry = own.begin();
  entry->subject = std::move(subject);
  entry->subject.path = Abridged(std::move(entry->subject.path));
  entry->subject.query = Abridged(std::move(entry->subject.query));
  entry->started = std::chrono::steady_clock::now();
  {
    const MutexLock lock(mutex_);
    // Not a count, which would tell a tenant how many queries the others make.
    const uint64_t micros = (entry->started - created_) / std::chrono::microseconds(1);
    entry->id = last_id_ = std::max(last_id_ + 1, micros);
    running_.splice(running_.end(), own);
    running_count_ = running_.size();
    StopWaiting(*entry->subject.scope);
  }

  absl::Status status = work(entry->progress);

  {
    const MutexLock lock(mutex_);
    own.splice(own.end(), running_, entry);
    running_count_ = running_.size();
  }
  const Time ended = std::chrono::steady_clock::now();
  entry->ended = ended;
  entry->outcome = status.ok() ? kSucceeded : ApiErrorType(status.code());
  entry->error = Abridged(std::string(status.message()));
  by_outcome_.at(entry->outcome).Add();
  samples_.Add(entry->progress.samples());
  wait_.Observe(entry->started - entry->subject.received);
  latency_by_route_.at(entry->subject.route).Observe(ended - entry->subject.received);
  if (std::chrono::floor<std::chrono::milliseconds>(ended - entry->started) >= slow_) {
    LogSlow(*entry, ended);
    KeepSlow(own);
  }
  return status;
}

void QueryTracker::KeepSlow(std::list<Entry>& one) {
  const std::span<const std::string> tenants = one.front().subject.scope->tenants();
  const MutexLock lock(mutex_);
  size_t own = 0;
  slow_queries_.remove_if([&](const Entry& entry) {
    return std::ranges::equal(entry.subject.scope->tenants(), tenants) && ++own >= kMaxSlowQueries;
  });
  slow_queries_.splice(slow_queries_.begin(), one);
  if (slow_queries_.size() > kMaxSlowQueriesInAll) slow_queries_.pop_back();
}

void QueryTracker::LogSlow(const Entry& entry, Time ended) {
  slow_count_.Add();
  const std::optional<uint64_t> suppressed = slow_log_.Admit();
  if (!suppressed) return;
  const QuerySubject& subject = entry.subject;
  Log(LogLevel::kWarn, "a query was slow",
      {{"path", subject.path},
       {"query", subject.query},
       {"client", subject.client},
       {"tenant", absl::StrJoin(subject.scope->tenants(), "|")},
       {"start", subject.start ? FormatTime(*subject.start) : ""},
       {"end", subject.end ? FormatTime(*subject.end) : ""},
       {"step", FormatDuration(subject.step_ms)},
       {"seconds", ElapsedSeconds(subject.received, ended)},
       {"waited_seconds", ElapsedSeconds(subject.received, entry.started)},
       {"outcome", entry.outcome},
       {"samples", entry.progress.samples()},
       {"peak_memory_bytes", entry.progress.peak_bytes()},
       {"suppressed", *suppressed}});
}

JsonObject QueryTracker::Entry::ToJson(Time now) const {
  return JsonObject()
      .Number("id", id)
      .Text("path", subject.path)
      .Text("query", subject.query)
      .Text("client", subject.client)
      .Text("tenant", absl::StrJoin(subject.scope->tenants(), "|"))
      .Number("time", subject.received_at)
      .Json("durationSeconds", ElapsedSeconds(subject.received, ended.value_or(now)))
      .Json("waitedSeconds", ElapsedSeconds(subject.received, started))
      .NumberOrNull("start", subject.start)
      .NumberOrNull("end", subject.end)
      .Number("stepMs", subject.step_ms)
      .Text("outcome", outcome)
      .Text("error", error)
      .Number("samples", progress.samples())
      .Number("peakMemoryBytes", progress.peak_bytes());
}

JsonObject QueryTracker::ToJson(const tenancy::Scope& viewer) const {
  const MutexLock lock(mutex_);
  const Time now = std::chrono::steady_clock::now();
  const auto list = [&](const std::list<Entry>& entries, size_t limit) {
    std::vector<const Entry*> shown;
    for (const Entry& entry : entries) {
      if (shown.size() < limit && viewer.Covers(*entry.subject.scope)) shown.push_back(&entry);
    }
    return JsonList(shown, [now](const Entry* entry) { return entry->ToJson(now); });
  };
  size_t waiting = viewer.is_whole_store() ? waiting_.load() : 0;
  if (const auto own = waiting_by_scope_.find(viewer.key()); own != waiting_by_scope_.end())
    waiting = own->second;
  return JsonObject()
      .Json("slowThresholdSeconds",
            promql::GoPlainFloat(static_cast<double>(slow_.count()) / kSecondMs))
      .Number("waiting", waiting)
      .Json("running", list(running_, SIZE_MAX))
      .Json("slow", list(slow_queries_, kMaxSlowQueries));
}

}  // namespace millrace::api
