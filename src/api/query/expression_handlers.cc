// The routes that take a PromQL expression.

#include <algorithm>

#include "api/envelope.h"
#include "api/json_object.h"
#include "api/query/query_call.h"
#include "api/query/query_parameters.h"
#include "api/query/result_json.h"
#include "api/query/result_list.h"
#include "api/query/syntax_json.h"
#include "arrow/convert/export.h"
#include "base/text.h"
#include "formats/format_table.h"
#include "promql/parser/go_text.h"
#include "promql/parser/printer.h"
#include "query_cache/around_switches.h"
#include "storage/dedup/replica_watch.h"

namespace millrace::api {
namespace {

using QueryClock = std::chrono::steady_clock;
constexpr int64_t kNsInMs = 1'000'000;

absl::StatusOr<promql::ExprPtr> ReadExpression(const QueryCall& call) {
  absl::StatusOr<promql::ExprPtr> expr =
      promql::ParseQuery(call.parameters.Get("query"), call.options.parse);
  if (absl::IsInvalidArgument(expr.status())) return InParameter("query", expr.status());
  return expr;
}

absl::StatusOr<promql::QuerySteps> ReadSteps(const Parameters& parameters) {
  constexpr int64_t kMaxSteps = 11'000;
  MR_ASSIGN(const Timestamp start, InParameter("start", ParseQueryTime(parameters.Get("start"))));
  MR_ASSIGN(const Timestamp end, InParameter("end", ParseQueryTime(parameters.Get("end"))));
  if (end < start) {
    return BadParameter("end", "end timestamp must not be before start time");
  }
  MR_ASSIGN(const int64_t step_ns, InParameter("step", ParseDurationNs(parameters.Get("step"))));
  if (step_ns <= 0) {
    return BadParameter("step",
                        "zero or negative query resolution step widths are not "
                        "accepted. Try a positive integer");
  }
  if ((__int128_t{end} - start) * kNsInMs / step_ns > kMaxSteps) {
    return absl::InvalidArgumentError(
        "exceeded maximum resolution of 11,000 points per timeseries. Try decreasing the query "
        "resolution (?step=XX)");
  }
  return promql::QuerySteps{start, end, std::max<int64_t>(step_ns / kNsInMs, 1)};
}

absl::StatusOr<promql::QueryOptions> ReadQueryOptions(const QueryCall& call) {
  const std::string_view stats = call.parameters.Get("stats");
  promql::QueryOptions options = {.features = call.options.parse.features,
                                  .lookback_ms = call.options.lookback_ms,
                                  .subquery_step_ms = call.options.subquery_step_ms,
                                  .max_samples = call.options.max_samples,
                                  .count_samples = !stats.empty(),
                                  .context = call.context,
                                  .worker_pool = &call.helpers,
                                  .progress = &call.progress};
  options.features.per_step_stats = options.features.per_step_stats && stats == "all";
  if (const std::string_view text = call.parameters.Get("lookback_delta"); !text.empty()) {
    const absl::StatusOr<int64_t> ns = ParseDurationNs(text);
    MR_TRY(Annotate(ns.status(), "error parsing lookback delta duration"));
    if (*ns > 0) options.lookback_ms = std::max<int64_t>(*ns / kNsInMs, 1);
  }
  return options;
}

absl::Status AsApiStatus(const absl::Status& status) {
  switch (status.code()) {
    case absl::StatusCode::kInvalidArgument:
      return InParameter("query", status);
    case absl::StatusCode::kFailedPrecondition:
      return absl::OutOfRangeError(status.message());
    case absl::StatusCode::kDeadlineExceeded:
      return {status.code(), "query timed out in expression evaluation"};
    case absl::StatusCode::kCancelled:
      return {status.code(), "query was canceled in expression evaluation"};
    default:
      return status;
  }
}

struct QueryTimes {
  http::Deadline received;
  http::Deadline started;
  http::Deadline parsed;
  http::Deadline evaluated;
};

// resultSortTime is always 0, because sorting happens during the evaluation.
JsonObject TimingsJson(const QueryTimes& times) {
  const auto seconds = [](http::Deadline from, http::Deadline to) {
    return promql::GoPlainFloat(std::chrono::duration<double>(to - from).count());
  };
  return JsonObject()
      .Json("evalTotalTime", seconds(times.started, times.evaluated))
      .Number("resultSortTime", 0)
      .Json("queryPreparationTime", seconds(times.started, times.parsed))
      .Json("innerEvalTime", seconds(times.parsed, times.evaluated))
      .Json("execQueueTime", seconds(times.received, times.started))
      .Json("execTotalTime", seconds(times.received, times.evaluated));
}

JsonObject CacheStatsJson(size_t cached_steps, promql::QuerySteps steps) {
  const size_t all_steps = (steps.end - steps.start) / steps.step_ms + 1;
  return JsonObject()
      .Number("stepsFromCache", cached_steps)
      .Number("stepsEvaluated", all_steps - cached_steps);
}

JsonObject StorageStatsJson(const promql::QueryProgress& progress) {
  return JsonObject()
      .Number("samplesDecoded", progress.samples())
      .Number("samplesFromSummaries", progress.summarized());
}

absl::Status WriteQueryReply(const QueryCall& call, query_cache::RangeAnswer& answer, size_t limit,
                             promql::QuerySteps steps, const QueryTimes& times) {
  promql::QueryResult& result = answer.result;
  const std::span<const promql::ResultSeries> series = answer.series();
  call.out.Append(
      Cat(kSuccessOpening, R"({"resultType":")", promql::NameOf(result.type), R"(","result":)"));
  MR_TRY(WriteResultJson(result, series.first(std::min(series.size(), limit)), steps, call.out));
  const std::string_view stats = call.parameters.Get("stats");
  if (!stats.empty()) {
    JsonObject json;
    json.Json("timings", TimingsJson(times)).Json("samples", SampleStatsJson(result.stats, steps));
    if (steps.step_ms != 0) json.Json("cache", CacheStatsJson(answer.cached_steps, steps));
    json.Json("storage", StorageStatsJson(call.progress));
    call.out.Append(R"(,"stats":)" + json.json());
  }
  if (!stats.empty() && stats != "true" && stats != "all") {
    result.warnings.push_back(Cat("value ", promql::GoQuote(stats),
                                  R"( for parameter "stats" is deprecated and will be rejected in )"
                                  R"(the next major release, use "true" or "all")"));
  }
  return call.out.Write("}" + SuccessClosing(result.warnings, result.infos));
}

// Null for JSON.
absl::StatusOr<const formats::DataFormat*> ReadResultFormat(const Parameters& parameters) {
  const std::string_view name = parameters.Get("format");
  if (name.empty() || name == "json") return nullptr;
  if (name == "arrow" || name == "arrow-file") return formats::FindExportFormat(name);
  return absl::InvalidArgumentError(Cat(Quote(name), " is not json, arrow or arrow-file"));
}

absl::Status WriteResultTable(const QueryCall& call, const promql::QueryResult& result,
                              const formats::DataFormat& format) {
  if (result.type == promql::ValueType::kString) {
    return absl::InvalidArgumentError("a string can be given only as JSON");
  }
  call.out.SetContentType(std::string(format.content_types[0]));
  arrow::ArrowNotes notes;
  if (!result.warnings.empty())
    notes.emplace_back("warnings", AnnotationsJson("warning", result.warnings));
  if (!result.infos.empty()) notes.emplace_back("infos", AnnotationsJson("info", result.infos));
  return arrow::WriteArrow({.series = ResultSeriesSet(result), .context = call.context},
                           format.name == "arrow" ? arrow::IpcForm::kStream : arrow::IpcForm::kFile,
                           notes, call.out);
}

absl::StatusOr<query_cache::RangeAnswer> EvaluateQuery(const QueryCall& call, promql::Expr& expr,
                                                       promql::QuerySteps steps,
                                                       const promql::QueryOptions& options,
                                                       bool uses_cache) {
  const std::string_view query = call.parameters.Get("query");
  const query_cache::RangeQuery range = {
      query, expr, steps, options, call.watched, call.replicas, call.store.scope().key()};
  const bool needs_parts =
      steps.step_ms != 0 && call.replicas != nullptr && query_cache::NeedsPartsAroundSwitches(expr);
  if (const auto mark = uses_cache ? call.pinned.mark() : std::nullopt) {
    MR_ASSIGN(query_cache::RangeAnswer answer, call.cache.Evaluate(range, *mark));
    if (!needs_parts || !answer.has_shifted_counters) return answer;
  }
  if (needs_parts) {
    query_cache::FixAtModifiers(expr, steps);
    MR_ASSIGN(promql::QueryResult result, query_cache::EvaluateAroundSwitches(range));
    return query_cache::RangeAnswer{.result = std::move(result)};
  }
  MR_ASSIGN(promql::QueryResult result,
            steps.step_ms == 0
                ? promql::EvaluateInstant(call.source, query, expr, steps.start, options)
                : promql::EvaluateRange(call.source, query, expr, steps, options));
  return query_cache::RangeAnswer{.result = std::move(result)};
}

// `steps.step_ms` is 0 for an instant query.
absl::Status AnswerQuery(const QueryCall& call, promql::QuerySteps steps, size_t limit,
                         bool may_cache) {
  QueryTimes times = {.received = call.request.received, .started = QueryClock::now()};
  MR_ASSIGN(const formats::DataFormat* format,
            InParameter("format", ReadResultFormat(call.parameters)));
  MR_ASSIGN(const promql::QueryOptions options, ReadQueryOptions(call));
  MR_ASSIGN(const promql::ExprPtr expr, ReadExpression(call));
  if (QueryClock::now() > options.context.deadline) {
    return absl::DeadlineExceededError("query timed out in query queue");
  }
  times.parsed = QueryClock::now();
  // Arrow shows the payload of a NaN, which may depend on the order of a sum's terms.
  absl::StatusOr<query_cache::RangeAnswer> answer =
      EvaluateQuery(call, *expr, steps, options, may_cache && format == nullptr);
  MR_TRY(AsApiStatus(answer.status()));
  promql::QueryResult& result = answer->result;
  times.evaluated = QueryClock::now();
  // These go first, because a reply shows only ten infos.
  const std::vector<std::string> notices = call.watched.Notices();
  result.infos.insert(result.infos.begin(), notices.begin(), notices.end());
  if (answer->series().size() > limit)
    result.warnings.emplace(result.warnings.begin(), kTruncationWarning);
  if (result.series.size() > limit) result.series.resize(limit);
  if (format != nullptr) return WriteResultTable(call, result, *format);
  return WriteQueryReply(call, *answer, limit, steps, times);
}

}  // namespace

absl::Status AnswerInstantQuery(const QueryCall& call) {
  MR_ASSIGN(const size_t limit, ReadLimit(call.parameters));
  MR_ASSIGN(const Timestamp time,
            InParameter("time", ReadTimeOr(call.parameters, "time", call.request.now)));
  return AnswerQuery(call, {time, time, 0}, limit, /*may_cache=*/false);
}

absl::Status AnswerRangeQuery(const QueryCall& call) {
  MR_ASSIGN(const size_t limit, ReadLimit(call.parameters));
  MR_ASSIGN(const promql::QuerySteps steps, ReadSteps(call.parameters));
  MR_ASSIGN(const bool nocache, call.parameters.GetBool("nocache"));
  return AnswerQuery(call, steps, limit, !nocache && call.options.cache_bytes > 0);
}

absl::Status AnswerFormatQuery(const QueryCall& call) {
  MR_ASSIGN(const promql::ExprPtr expr, ReadExpression(call));
  return call.Succeed(JsonString(promql::PrettyExpr(*expr)));
}

absl::Status AnswerParseQuery(const QueryCall& call) {
  MR_ASSIGN(const promql::ExprPtr expr, ReadExpression(call));
  return call.Succeed(SyntaxJson(*expr));
}

}  // namespace millrace::api
