#include "api/query/query_routes.h"

#include <algorithm>
#include <array>

#include "api/envelope.h"
#include "api/query/query_parameters.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/machine.h"
#include "base/text.h"
#include "model/regex_scope.h"
#include "storage/deltas/delta_totals.h"

namespace millrace::api {
namespace {

using enum QueryEndpoint::Trait;

constexpr auto kQueryEndpoints = std::to_array<QueryEndpoint>({
    {"/api/v1/query", AnswerInstantQuery, kPost | kEvaluates},
    {"/api/v1/query_range", AnswerRangeQuery, kPost | kEvaluates},
    {"/api/v1/format_query", AnswerFormatQuery, kPost},
    {"/api/v1/parse_query", AnswerParseQuery, kPost},
    {"/api/v1/query_exemplars", AnswerExemplars, kPost},
    {"/api/v1/series", AnswerSeries, kPost},
    {"/api/v1/labels", AnswerLabelNames, kPost},
    {"/api/v1/label/*/values", AnswerLabelValues, kPost},
    {"/api/v1/metadata", AnswerMetadata},
    {"/api/v1/search/metric_names", AnswerMetricNameSearch, kPost},
    {"/api/v1/search/label_names", AnswerLabelNameSearch, kPost},
    {"/api/v1/search/label_values", AnswerLabelValueSearch, kPost},
    {"/federate", AnswerFederation},
    {"/api/v1/status/cardinality", AnswerCardinality, kPost | kNeedsSync},
    {"/api/v1/status/tsdb", AnswerTsdbStatus, kNeedsSync},
    {"/api/v1/status/buildinfo", AnswerBuildInfo, kQuick},
    {"/api/v1/status/flags", AnswerFlags, kQuick},
    {"/api/v1/status/runtimeinfo", AnswerRuntimeInfo, kQuick},
    {"/api/v1/status/queries", AnswerQueryStatus, kQuick},
    {"/api/v1/status/tenants", AnswerTenantUsage, kQuick},
    {"/api/v1/status/config", AnswerConfig},
    {"/api/v1/status/self_metrics", AnswerSelfMetrics},
    {"/api/v1/status/tsdb/blocks", AnswerBlocks},
    {"/api/v1/features", AnswerFeatures, kQuick},
    // This route answers 503 until the WAL replay has ended, so there is never progress to show.
    {"/api/v1/status/walreplay", nullptr, kQuick, R"({"min":0,"max":0,"current":0})"},
    {"/api/v1/rules", AnswerRules},
    {"/api/v1/rules/backtest", AnswerBacktest, kPost},
    {"/api/v1/alerts", AnswerAlerts},
    // Millrace does not scrape.
    {"/api/v1/targets", nullptr, kQuick,
     R"({"activeTargets":[],"droppedTargets":[],"droppedTargetCounts":{}})"},
    {"/api/v1/targets/metadata", nullptr, kQuick, "[]"},
    {"/api/v1/targets/relabel_steps", AnswerRelabelSteps, kQuick},
    {"/api/v1/scrape_pools", nullptr, kQuick, R"({"scrapePools":[]})"},
    {"/api/v1/alertmanagers", AnswerAlertmanagers, kQuick},
    {"/api/v1/notifications", nullptr, kQuick, "[]"},
    {"/api/v1/notifications/live", AnswerNoContent, kQuick},
});

std::vector<std::string_view> QueuedRoutes() {
  std::vector<std::string_view> routes;
  for (const QueryEndpoint& endpoint : kQueryEndpoints) {
    if (!endpoint.has(kQuick)) routes.push_back(endpoint.path);
  }
  return routes;
}

// Leaves out a parameter that does not parse; the handler reports it.
QuerySubject SubjectOf(const QueryEndpoint& endpoint, const QueryRequest& request,
                       std::string_view client, const StoreView& store) {
  const Parameters& parameters = request.parameters;
  QuerySubject subject = {.route = endpoint.path,
                          .path = request.path,
                          .query = std::string(parameters.Get("query")),
                          .client = std::string(client),
                          .scope = store.shared_scope(),
                          .start = ParseApiTime(parameters.Get("start")),
                          .end = ParseApiTime(parameters.Get("end")),
                          .received_at = request.now,
                          .received = request.received};
  for (const std::string_view selector : parameters.GetAll("match[]")) {
    subject.query += Cat(subject.query.empty() ? "" : ", ", selector);
  }
  if (endpoint.is(AnswerInstantQuery)) {
    subject.start = subject.end = ParseApiTime(parameters.Get("time")).value_or(request.now);
  } else if (endpoint.is(AnswerRangeQuery)) {
    subject.step_ms = ParseDurationNs(parameters.Get("step")).value_or(0) / 1'000'000;
  }
  return subject;
}

// Reserves memory for the syntax tree and the matchers, which are many times as large as their
// text.
absl::Status ReserveForSyntax(const Parameters& parameters, MemoryReservation& reservation) {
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
      cache_(options_.cache_bytes, &registry),
      helpers_("query-helper", UsableCores()),
      queries_("query", {options_.concurrency, options_.max_waiting, UsableCores()},
               "too many queries are waiting (--query.queue-limit)") {
  if (!options_.cors_origin.empty()) {
    allowed_origins_ = Matcher::Create(MatchType::kRegex, "origin", options_.cors_origin).value();
  }
}

std::span<const QueryEndpoint> QueryRoutes::Endpoints() { return kQueryEndpoints; }

void QueryRoutes::Serve(const QueryEndpoint& endpoint, const db::Db& db,
                        absl::StatusOr<StoreView> store, const http::RequestView& request,
                        http::ResponseWriter& writer) {
  const ResponseOptions response_options = ResponseOptionsOf(request);
  absl::StatusOr<Parameters> parameters = Parameters::FromFormAndQuery(request);
  if (!parameters.ok()) return response_options.Reply(ApiError(parameters.status()), writer);
  if (!store.ok()) return response_options.Reply(ApiError(store.status()), writer);
  QueryRequest query = {*std::move(parameters), std::string(request.path),
                        std::string(request.header("Accept")), SystemClock().NowMs(),
                        std::chrono::steady_clock::now()};
  tenancy::Job answer = [this, &endpoint, &db, view = *store, &writer, response_options,
                         query = std::move(query), client = request.client,
                         context = limits_.NewContext(writer)](size_t cores) {
    ReplyBody out(writer, response_options, context.deadline);
    const auto run = [&](promql::QueryProgress& progress) {
      return Run(endpoint, db, view, query, context, cores, progress, out);
    };
    promql::QueryProgress unwatched;
    const absl::Status status = endpoint.has(kQuick)
                                    ? run(unwatched)
                                    : tracker_.Run(SubjectOf(endpoint, query, client, view), run);
    if (status.ok()) return out.Finish();
    LogFailure(status, endpoint.path, client);
    out.Refuse(absl::IsUnavailable(status) ? ApiBusy(std::string(status.message()))
                                           : ApiError(status));
  };
  if (endpoint.has(kQuick)) return answer(1);
  tracker_.Arrive(store->scope());
  const absl::Status queued = queries_.Post(store->requester(), std::move(answer));
  if (queued.ok()) return;
  tracker_.TurnAway(store->scope());
  LogFailure(queued, endpoint.path, request.client);
  response_options.Reply(ApiBusy(std::string(queued.message())), writer);
}

void QueryRoutes::Preflight(const http::RequestView& request, http::ResponseWriter& writer) const {
  ResponseOptionsOf(request).Reply(http::Response(204), writer);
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
                              const StoreView& store, const QueryRequest& request,
                              storage::ReadContext context, size_t cores,
                              promql::QueryProgress& progress, ReplyBody& out) {
  const absl::Status waited = context.Check();
  if (absl::IsDeadlineExceeded(waited)) return {waited.code(), "query timed out in query queue"};
  MR_TRY(waited);
  if (endpoint.has(kNeedsSync) && resync_ != nullptr) MR_TRY(resync_->CheckInSync());
  MemoryBudget memory = store.Limit(limits_).NewBudget();
  context.memory = &memory;

  const Parameters& parameters = request.parameters;
  if (!parameters.Get("timeout").empty() && endpoint.has(kEvaluates)) {
    MR_ASSIGN(const int64_t ns, InParameter("timeout", ParseDurationNs(parameters.Get("timeout"))));
    const std::chrono::nanoseconds longest = context.deadline - request.received;
    context.deadline = request.received + std::min(longest, decltype(longest)(ns));
  }
  MemoryReservation syntax(&memory);
  if (!endpoint.has(kQuick)) MR_TRY(ReserveForSyntax(parameters, syntax));
  const RegexScope regexes(&memory, [&context] { return context.Check(); });
  MR_ASSIGN(const bool dedup, parameters.GetBool("dedup"));
  const bool joins = dedup || parameters.Get("dedup").empty();
  if (std::holds_alternative<std::nullptr_t>(endpoint.handler))
    return out.Write(SuccessJson(endpoint.fixed_data));

  // A quick route runs on an I/O thread, and reads no series.
  const PinnedView pinned = endpoint.has(kQuick) ? store.Unpinned() : store.Pin();
  const storage::WatchedSource watched = store.scope().is_whole_store()
                                             ? storage::WatchedSource(replica_watch_, *pinned)
                                             : storage::WatchedSource(*pinned);
  const std::unique_ptr<storage::Queryable> joined =
      replicas_.Join(endpoint.has(kEvaluates) ? watched : *pinned);
  const storage::DeltaTotals totals(joins ? *joined : *pinned);
  const TrackerView tracker(tracker_, store.scope());
  tenancy::NarrowedExecutor helpers(helpers_, cores);
  const QueryCall call = {request, parameters, options_, store,
                          totals,  watched,    pinned,   joins ? &replicas_ : nullptr,
                          cache_,  context,    progress, tracker,
                          helpers, out};
  MR_CHECK(endpoint.serves_tenants() || store.scope().is_whole_store());
  const absl::Status status =
      endpoint.serves_tenants()
          ? std::get<QueryHandler>(endpoint.handler)(call)
          : std::get<StoreHandler>(endpoint.handler)({call, db, options_, registry_});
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
