#include "http/query_routes.h"

#include <algorithm>
#include <array>

#include "base/clock.h"
#include "base/log.h"
#include "http/envelope.h"
#include "storage/replicas.h"

namespace millrace {
namespace {

constexpr auto kQueryEndpoints = std::to_array<QueryEndpoint>({
    {.path = "/api/v1/query", .handler = AnswerInstantQuery, .takes_post = true},
    {.path = "/api/v1/query_range", .handler = AnswerRangeQuery, .takes_post = true},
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
    {.path = "/api/v1/status/cardinality", .handler = AnswerCardinality, .takes_post = true},
    {.path = "/api/v1/status/tsdb", .handler = AnswerTsdbStatus},
    {.path = "/api/v1/status/buildinfo", .handler = AnswerBuildInfo, .is_quick = true},
    {.path = "/api/v1/status/flags", .handler = AnswerFlags, .is_quick = true},
    {.path = "/api/v1/status/runtimeinfo", .handler = AnswerRuntimeInfo, .is_quick = true},
    {.path = "/api/v1/rules", .handler = AnswerRules, .is_quick = true},
    {.path = "/api/v1/alerts", .handler = AnswerAlerts, .is_quick = true},
    {.path = "/api/v1/targets", .handler = AnswerTargets, .is_quick = true},
});

void RefuseAtOnce(Response refusal, const ReplyTerms& terms, Exchange& exchange) {
  terms.AddHeaders(refusal);
  exchange.Reply(refusal);
}

}  // namespace

QueryRoutes::QueryRoutes(QueryApiOptions options, const QueryLimits& limits)
    : options_(std::move(options)),
      limits_(limits),
      helpers_("query-helper", UsableCores()),
      queries_("query", options_.concurrency) {
  if (options_.cors_origin != ".*") {
    allowed_origins_ = Matcher::Create(MatchType::kRegex, "origin", options_.cors_origin).value();
  }
}

std::span<const QueryEndpoint> QueryRoutes::Endpoints() { return kQueryEndpoints; }

void QueryRoutes::Serve(const QueryEndpoint& endpoint, const Db& db, const Source& source,
                        const RequestView& request, Exchange& exchange) {
  const ReplyTerms terms = TermsOf(request);
  absl::StatusOr<Parameters> parameters = Parameters::FromFormAndQuery(request);
  if (!parameters.ok()) return RefuseAtOnce(ApiError(parameters.status()), terms, exchange);
  QueryRequest query = {*std::move(parameters), std::string(request.path),
                        std::string(request.header("Accept")), SystemClock().NowMs(),
                        std::chrono::steady_clock::now()};
  Task answer = [this, &endpoint, &db, &source, &exchange, terms, query = std::move(query),
                 client = request.client, context = limits_.NewContext(exchange)] {
    ReplyBody out(exchange, terms, context.deadline);
    const absl::Status status = Run(endpoint, db, source, query, context, out);
    if (status.ok()) return out.Finish();
    LogFailure(status, endpoint.path, client);
    out.Refuse(ApiError(status));
  };
  if (endpoint.is_quick) return answer();
  if (queries_.TryPost(std::move(answer), options_.max_waiting)) return;
  constexpr const char* kFull = "too many queries are waiting (--query.queue-limit)";
  LogFailure(absl::UnavailableError(kFull), endpoint.path, request.client);
  RefuseAtOnce(ApiBusy(kFull), terms, exchange);
}

void QueryRoutes::Preflight(const RequestView& request, Exchange& exchange) const {
  Response response(204);
  TermsOf(request).AddHeaders(response);
  exchange.Reply(response);
}

ReplyTerms QueryRoutes::TermsOf(const RequestView& request) const {
  const std::string_view origin = request.header("Origin");
  ReplyTerms terms = {AcceptsGzip(request.header("Accept-Encoding")), !origin.empty()};
  const bool is_plain = std::ranges::all_of(origin, [](char c) { return c > ' ' && c <= '~'; });
  if (!allowed_origins_) {
    terms.allowed_origin = "*";
  } else if (is_plain && allowed_origins_->Matches(origin)) {
    terms.allowed_origin = origin;
  }
  return terms;
}

absl::Status QueryRoutes::Run(const QueryEndpoint& endpoint, const Db& db, const Source& source,
                              const QueryRequest& request, ReadContext context, ReplyBody& out) {
  const absl::Status waited = context.Check();
  if (absl::IsDeadlineExceeded(waited)) return {waited.code(), "query timed out in query queue"};
  MR_TRY(waited);
  MemoryBudget memory = limits_.NewBudget();
  context.memory = &memory;

  const Parameters& parameters = request.parameters;
  MR_ASSIGN(const bool dedup, parameters.GetBool("dedup"));
  std::unique_ptr<Source> joined;
  if (!options_.replica_labels.empty() && (dedup || parameters.Get("dedup").empty())) {
    joined = WithoutReplicas(source, options_.replica_labels);
  }
  const absl::Status status = endpoint.handler(
      {request, parameters, options_, db, joined ? *joined : source, context, helpers_, out});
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

}  // namespace millrace
