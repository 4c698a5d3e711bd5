// The routes that take a PromQL expression.

#include <algorithm>

#include "arrow/convert/export.h"
#include "base/text.h"
#include "api/envelope.h"
#include "formats/format_table.h"
#include "api/json_text.h"
#include "api/query/query_call.h"
#include "api/query/query_parameters.h"
#include "api/query/result_json.h"
#include "api/query/result_list.h"
#include "api/query/syntax_json.h"
#include "promql/parser/go_text.h"
#include "promql/parser/printer.h"
#include "storage/dedup/replica_watch.h"

namespace millrace {
namespace {

using QueryClock = std::chrono::steady_clock;
constexpr int64_t kNsInMs = 1'000'000;

absl::StatusOr<ExprPtr> ReadExpression(const QueryCall& call) {
  absl::StatusOr<ExprPtr> expr = ParseQuery(call.parameters.Get("query"), call.options.parse);
  if (absl::IsInvalidArgument(expr.status())) return InParameter("query", expr.status());
  return expr;
}

absl::StatusOr<QuerySteps> ReadSteps(const Parameters& parameters) {
  constexpr int64_t kMaxSteps = 11'000;
  MR_ASSIGN(const Timestamp start, InParameter("start", ParseQueryTime(parameters.Get("start"))));
  MR_ASSIGN(const Timestamp end, InParameter("end", ParseQueryTime(parameters.Get("end"))));
  if (end < start) {
    return InParameter("end",
                       absl::InvalidArgumentError("end timestamp must not be before start time"));
  }
  MR_ASSIGN(const int64_t step_ns, InParameter("step", ParseDurationNs(parameters.Get("step"))));
  if (step_ns <= 0) {
    return InParameter(
        "step", absl::InvalidArgumentError("zero or negative query resolution step widths are not "
                                           "accepted. Try a positive integer"));
  }
  if ((__int128_t{end} - start) * kNsInMs / step_ns > kMaxSteps) {
    return absl::InvalidArgumentError(
        "exceeded maximum resolution of 11,000 points per timeseries. Try decreasing the query "
        "resolution (?step=XX)");
  }
  return QuerySteps{start, end, std::max<int64_t>(step_ns / kNsInMs, 1)};
}

absl::StatusOr<QueryOptions> ReadQueryOptions(const QueryCall& call) {
  const std::string_view stats = call.parameters.Get("stats");
  QueryOptions options = {.features = call.options.parse.features,
                          .lookback_ms = call.options.lookback_ms,
                          .subquery_step_ms = call.options.subquery_step_ms,
                          .max_samples = call.options.max_samples,
                          .count_samples = !stats.empty(),
                          .context = call.context,
                          .helpers = &call.helpers,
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
  Deadline received;
  Deadline started;
  Deadline parsed;
  Deadline evaluated;
};

// Sorting is a part of the evaluation.
std::string TimingsJson(const QueryTimes& times) {
  const auto seconds = [](Deadline from, Deadline to) {
    return GoPlainFloat(std::chrono::duration<double>(to - from).count());
  };
  return Cat(R"({"evalTotalTime":)", seconds(times.started, times.evaluated),
             R"(,"resultSortTime":0,"queryPreparationTime":)", seconds(times.started, times.parsed),
             R"(,"innerEvalTime":)", seconds(times.parsed, times.evaluated), R"(,"execQueueTime":)",
             seconds(times.received, times.started), R"(,"execTotalTime":)",
             seconds(times.received, times.evaluated), "}");
}

absl::Status WriteQueryReply(const QueryCall& call, QueryResult& result, QuerySteps steps,
                             const QueryTimes& times) {
  call.out.Append(
      Cat(kSuccessOpening, R"({"resultType":")", NameOf(result.type), R"(","result":)"));
  MR_TRY(WriteResultJson(result, steps, call.out));
  const std::string_view stats = call.parameters.Get("stats");
  if (!stats.empty()) {
    call.out.Append(Cat(R"(,"stats":{"timings":)", TimingsJson(times), R"(,"samples":)",
                        SampleStatsJson(result.stats, steps), "}"));
  }
  if (!stats.empty() && stats != "true" && stats != "all") {
    result.warnings.push_back(Cat("value ", GoQuote(stats),
                                  R"( for parameter "stats" is deprecated and will be rejected in )"
                                  R"(the next major release, use "true" or "all")"));
  }
  return call.out.Write("}" + SuccessClosing(result.warnings, result.infos));
}

// Null for JSON.
absl::StatusOr<const DataFormat*> ReadResultFormat(const Parameters& parameters) {
  const std::string_view name = parameters.Get("format");
  if (name.empty() || name == "json") return nullptr;
  if (name == "arrow" || name == "arrow-file") return FindExportFormat(name);
  return absl::InvalidArgumentError(Cat(Quote(name), " is not json, arrow or arrow-file"));
}

absl::Status WriteResultTable(const QueryCall& call, const QueryResult& result,
                              const DataFormat& format) {
  if (result.type == ValueType::kString) {
    return absl::InvalidArgumentError("a string can be given only as JSON");
  }
  call.out.SetContentType(std::string(format.content_types[0]));
  ArrowNotes notes;
  if (!result.warnings.empty())
    notes.emplace_back("warnings", AnnotationsJson("warning", result.warnings));
  if (!result.infos.empty()) notes.emplace_back("infos", AnnotationsJson("info", result.infos));
  return WriteArrow({.series = *ListOfResult(result), .context = call.context},
                    format.name == "arrow" ? IpcForm::kStream : IpcForm::kFile, notes, call.out);
}

// `steps` has no step for an instant query.
absl::Status AnswerQuery(const QueryCall& call, QuerySteps steps, size_t limit) {
  QueryTimes times = {.received = call.request.received, .started = QueryClock::now()};
  MR_ASSIGN(const DataFormat* format, InParameter("format", ReadResultFormat(call.parameters)));
  MR_ASSIGN(const QueryOptions options, ReadQueryOptions(call));
  MR_ASSIGN(const ExprPtr expr, ReadExpression(call));
  if (QueryClock::now() > options.context.deadline) {
    return absl::DeadlineExceededError("query timed out in query queue");
  }
  times.parsed = QueryClock::now();
  const std::string_view query = call.parameters.Get("query");
  absl::StatusOr<QueryResult> result =
      steps.step_ms == 0 ? EvaluateInstant(call.source, query, *expr, steps.start, options)
                         : EvaluateRange(call.source, query, *expr, steps, options);
  MR_TRY(AsApiStatus(result.status()));
  times.evaluated = QueryClock::now();
  // First, since a reply shows only ten infos.
  const std::vector<std::string> notices = call.watched.Notices();
  result->infos.insert(result->infos.begin(), notices.begin(), notices.end());
  if (result->series.size() > limit) {
    result->series.resize(limit);
    result->warnings.emplace(result->warnings.begin(), kTruncationWarning);
  }
  if (format != nullptr) return WriteResultTable(call, *result, *format);
  return WriteQueryReply(call, *result, steps, times);
}

}  // namespace

absl::Status AnswerInstantQuery(const QueryCall& call) {
  MR_ASSIGN(const size_t limit, ReadLimit(call.parameters));
  MR_ASSIGN(const Timestamp time,
            InParameter("time", ReadTimeOr(call.parameters, "time", call.request.now)));
  return AnswerQuery(call, {time, time, 0}, limit);
}

absl::Status AnswerRangeQuery(const QueryCall& call) {
  MR_ASSIGN(const size_t limit, ReadLimit(call.parameters));
  MR_ASSIGN(const QuerySteps steps, ReadSteps(call.parameters));
  return AnswerQuery(call, steps, limit);
}

absl::Status AnswerFormatQuery(const QueryCall& call) {
  MR_ASSIGN(const ExprPtr expr, ReadExpression(call));
  return call.out.Write(SuccessJson(JsonString(PrettyExpr(*expr))));
}

absl::Status AnswerParseQuery(const QueryCall& call) {
  MR_ASSIGN(const ExprPtr expr, ReadExpression(call));
  return call.out.Write(SuccessJson(SyntaxJson(*expr)));
}

}  // namespace millrace
