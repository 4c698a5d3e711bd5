#include "api/query/query_routes.h"

#include <algorithm>
#include <array>

#include "api/envelope.h"
#include "api/query/query_parameters.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "model/regex_scope.h"

namespace millrace::api {
namespace {

constexpr auto kQueryEndpoints = std::to_array<QueryEndpoint>({
    {.path = "/api/v1/query",
     .handler = AnswerInstantQuery,
     .takes_post = true,
     .takes_timeout = true},
    {.path = "/api/v1/query_range",
     .handler = AnswerRangeQuery,
     .takes_post = true,
     .takes_timeout = true},
    {.path = "/api/v1/format_query", .handler = AnswerFormatQuery, .takes_post = true},
    {.path = "/api/v1/parse_query", .handler = AnswerParseQuery, .takes_post = true},
    {.path = "/api/v1/query_exemplars", .handler = AnswerExemplars, .takes_post = true},
    {.path = "/api/v1/series", .handler = AnswerSeries, .takes_post = true},
    {.path = "/api/v1/labels", .handler = AnswerLabelNames, .takes_post = true},
    {.path = "/api/v1/label/*/values", .handler = AnswerLabelValues, .takes_post = true},
    {.path = "/api/v1/metadata", .handler = AnswerMetadata},
    {.path = "/api/v1/search/metric_names", .handler = AnswerMetricNameSearch, .takes_post = true},
    {.path = "/api/v1/search/label_names", .handler = AnswerLabelNameSearch, .takes_post = true},
    {.path = "/api/v1/search/label_values", .handler = AnswerLabelValueSearch, .takes_post = true},
    {.path = "/federate", .handler = AnswerFederation},
    {.path = "/api/v1/status/cardinality",
     .handler = AnswerCardinality,
     .takes_post = true,
     .counts_series = true},
    {.path = "/api/v1/status/tsdb", .handler = AnswerTsdbStatus, .counts_series = true},
    {.path = "/api/v1/status/buildinfo", .handler = AnswerBuildInfo, .is_quick = true},
    {.path = "/api/v1/status/flags", .handler = AnswerFlags, .is_quick = true},
    {.path = "/api/v1/status/runtimeinfo", .handler = AnswerRuntimeInfo, .is_quick = true},
    {.path = "/api/v1/status/queries", .handler = AnswerQueryStatus, .is_quick = true},
    {.path = "/api/v1/status/config", .handler = AnswerConfig},
    {.path = "/api/v1/status/self_metrics", .handler = AnswerSelfMetrics},
    {.path = "/api/v1/status/tsdb/blocks", .handler = AnswerBlocks},
    {.path = "/api/v1/status/walreplay", .handler = AnswerWalReplay, .is_quick = true},
    {.path = "/api/v1/features", .handler = AnswerFeatures, .is_quick = true},
    {.path = "/api/v1/rules", .handler = AnswerRules, .is_quick = true},
    {.path = "/api/v1/alerts", .handler = AnswerAlerts, .is_quick = true},
    {.path = "/api/v1/targets", .handler = AnswerTargets, .is_quick = true},
    {.path = "/api/v1/targets/metadata", .handler = AnswerEmptyList, .is_quick = true},
    {.path = "/api/v1/targets/relabel_steps", .handler = AnswerRelabelSteps, .is_quick = true},
    {.path = "/api/v1/scrape_pools", .handler = AnswerScrapePools, .is_quick = true},
    {.path = "/api/v1/alertmanagers", .handler = AnswerAlertmanagers, .is_quick = true},
    {.path = "/api/v1/notifications", .handler = AnswerEmptyList, .is_quick = true},
    {.path = "/api/v1/notifications/live", .handler = AnswerNoContent, .is_quick = true},
});

void RefuseAtOnce(http::Response rejection, const ResponseOptions& response_options,
                  http::ResponseWriter& writer) {
  response_options.AddHeaders(rejection);
  writer.Reply(rejection);
}

std::vector<std::string_view> QueuedRoutes() {
  std::vector<std::string_view> routes;
  for (const QueryEndpoint& endpoint : kQueryEndpoints) {
    if (!endpoint.is_quick) routes.push_back(endpoint.path);
  }
  return routes;
}

// Leaves out a parameter that does not parse; the handler reports it.
QuerySubject SubjectOf(const QueryEndpoint& endpoint, const QueryRequest& request,
                       std::string_view client) {
  const Parameters& parameters = request.parameters;
  QuerySubject subject = {.route = endpoint.path,
                          .path = request.path,
                          .query = std::string(parameters.Get("query")),
                          .client = std::string(client),
                          .start = ParseApiTime(parameters.Get("start")),
                          .end = ParseApiTime(parameters.Get("end")),
                          .received_at = request.now,
                          .received = request.received};
  for (const std::string_view selector : parameters.GetAll("match[]")) {
    subject.query += Cat(subject.query.empty() ? "" : ", ", selector);
  }
  if (endpoint.handler == AnswerInstantQuery) {
    subject.start = subject.end = ParseApiTime(parameters.Get("time")).value_or(request.now);
  } else if (endpoint.handler == AnswerRangeQuery) {
    subject.step_ms = ParseDurationNs(parameters.Get("step")).value_or(0) / 1'000'000;
  }
  return subject;
}

// Covers the syntax tree and the matchers, which are many times as large as their text.
absl::Status CoverSyntax(const Parameters& parameters, MemoryReservation& reservation) {
  constexpr size_t kBytesPerByte = 96;
  size_t bytes = parameters.Get("query").size();
  for (const std::string_view selector : parameters.GetAll("match[]")) bytes += selector.size();
  return reservation.Grow(bytes * kBytesPerByte);
}

}  // namespace

QueryRoutes::QueryRoutes(QueryApiOptions options, const QueryLimits& limits,
                         const db::Resync* resync, const storage::ReplicaJoiner& replicas,
                         storage::ReplicaWatch& replica_watch, MetricRegistry& registry)
    : options_(std::move(options)),
      limits_(limits),
      resync_(resync),
      replicas_(replicas),
      replica_watch_(replica_watch),
      registry_(registry),
      tracker_(&registry, options_.slow_ms, QueuedRoutes()),
      helpers_("query-helper", UsableCores()),
      queries_("query", options_.concurrency) {
  if (!options_.cors_origin.empty()) {
    allowed_origins_ = Matcher::Create(MatchType::kRegex, "origin", options_.cors_origin).value();
  }
}

std::span<const QueryEndpoint> QueryRoutes::Endpoints() { return kQueryEndpoints; }

void QueryRoutes::Serve(const QueryEndpoint& endpoint, const db::Db& db,
                        const storage::Queryable& source, const http::RequestView& request,
                        http::ResponseWriter& writer) {
  const ResponseOptions response_options = ResponseOptionsOf(request);
  absl::StatusOr<Parameters> parameters = Parameters::FromFormAndQuery(request);
  if (!parameters.ok())
    return RefuseAtOnce(ApiError(parameters.status()), response_options, writer);
  QueryRequest query = {*std::move(parameters), std::string(request.path),
                        std::string(request.header("Accept")), SystemClock().NowMs(),
                        std::chrono::steady_clock::now()};
  Task answer = [this, &endpoint, &db, &source, &writer, response_options, query = std::move(query),
                 client = request.client, context = limits_.NewContext(writer)] {
    ReplyBody out(writer, response_options, context.deadline);
    const auto run = [&](promql::QueryProgress& progress) {
      // A quick route runs on an I/O thread, and reads no series.
      const std::shared_ptr<const storage::Queryable> pinned =
          endpoint.is_quick ? nullptr : source.Pin();
      return Run(endpoint, db, pinned ? *pinned : source, query, context, progress, out);
    };
    promql::QueryProgress unwatched;
    const absl::Status status =
        endpoint.is_quick ? run(unwatched) : tracker_.Run(SubjectOf(endpoint, query, client), run);
    if (status.ok()) return out.Finish();
    LogFailure(status, endpoint.path, client);
    out.Refuse(absl::IsUnavailable(status) ? ApiBusy(std::string(status.message()))
                                           : ApiError(status));
  };
  if (endpoint.is_quick) return answer();
  tracker_.Arrive();
  if (queries_.TryPost(std::move(answer), options_.max_waiting)) return;
  tracker_.TurnAway();
  constexpr const char* kFull = "too many queries are waiting (--query.queue-limit)";
  LogFailure(absl::UnavailableError(kFull), endpoint.path, request.client);
  RefuseAtOnce(ApiBusy(kFull), response_options, writer);
}

void QueryRoutes::Preflight(const http::RequestView& request, http::ResponseWriter& writer) const {
  http::Response response(204);
  ResponseOptionsOf(request).AddHeaders(response);
  writer.Reply(response);
}

ResponseOptions QueryRoutes::ResponseOptionsOf(const http::RequestView& request) const {
  const std::string_view origin = request.header("Origin");
  ResponseOptions response_options = {AcceptsGzip(request.header("Accept-Encoding"))};
  const bool is_plain = std::ranges::all_of(origin, [](char c) { return c > ' ' && c <= '~'; });
  if (allowed_origins_ && !origin.empty() && is_plain && allowed_origins_->Matches(origin)) {
    response_options.allowed_origin = options_.cors_origin == ".*" ? "*" : origin;
  }
  return response_options;
}

absl::Status QueryRoutes::Run(const QueryEndpoint& endpoint, const db::Db& db,
                              const storage::Queryable& source, const QueryRequest& request,
                              storage::ReadContext context, promql::QueryProgress& progress,
                              ReplyBody& out) {
  const absl::Status waited = context.Check();
  if (absl::IsDeadlineExceeded(waited)) return {waited.code(), "query timed out in query queue"};
  MR_TRY(waited);
  if (endpoint.counts_series && resync_ != nullptr) MR_TRY(resync_->CheckInSync());
  MemoryBudget memory = limits_.NewBudget();
  context.memory = &memory;

  const Parameters& parameters = request.parameters;
  if (!parameters.Get("timeout").empty() && endpoint.takes_timeout) {
    MR_ASSIGN(const int64_t ns, InParameter("timeout", ParseDurationNs(parameters.Get("timeout"))));
    const std::chrono::nanoseconds longest = context.deadline - request.received;
    context.deadline = request.received + std::min(longest, decltype(longest)(ns));
  }
  MemoryReservation syntax(&memory);
  if (!endpoint.is_quick) MR_TRY(CoverSyntax(parameters, syntax));
  const RegexScope regexes(&memory, [&context] { return context.Check(); });
  MR_ASSIGN(const bool dedup, parameters.GetBool("dedup"));
  const bool joins = dedup || parameters.Get("dedup").empty();
  const bool evaluates =
      endpoint.handler == AnswerInstantQuery || endpoint.handler == AnswerRangeQuery;
  const storage::WatchedSource watched(replica_watch_, source);
  const std::unique_ptr<storage::Queryable> joined = replicas_.Join(evaluates ? watched : source);
  const absl::Status status =
      endpoint.handler({request, parameters, options_, db, joins ? *joined : source, watched,
                        context, progress, tracker_, registry_, helpers_, out});
  const bool unexplained =
      absl::IsDeadlineExceeded(status) && status.message().find("query timed out") != 0;
  return unexplained ? Annotate(status, "query timed out (--query.timeout)") : status;
}

void QueryRoutes::LogFailure(const absl::Status& status, std::string_view path,
                             std::string_view client) {
  if (absl::IsInvalidArgument(status) || absl::IsCancelled(status)) {
    return Log(LogLevel::kDebug, "a query ended early",
               {{"path", path}, {"client", client}, {"err", status}});
  }
  if (const auto suppressed = failure_log_.Admit()) {
    Log(absl::IsDataLoss(status) ? LogLevel::kError : LogLevel::kWarn, "a query failed",
        {{"path", path}, {"client", client}, {"err", status}, {"suppressed", *suppressed}});
  }
}

}  // namespace millrace::api
