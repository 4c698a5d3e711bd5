// The routes that describe the server.

#include <unistd.h>

#include <array>
#include <climits>

#include "api/envelope.h"
#include "api/json_object.h"
#include "api/json_text.h"
#include "api/query/query_call.h"
#include "api/query/query_parameters.h"
#include "api/query/query_tracker.h"
#include "base/text.h"
#include "db/inspect/store_state.h"
#include "http/auth/local_names.h"

namespace millrace::api {
namespace {

// Clients choose their requests by the version, so it is that of the API that is served.
constexpr std::string_view kPrometheusVersion = "3.14.0";

std::string WorkingFolder() {
  std::array<char, PATH_MAX> path;
  return getcwd(path.data(), path.size()) != nullptr ? path.data() : "";
}

std::string DescribeRetention(const db::RetentionPolicy& policy) {
  return Cat(policy.keep_ms == 0 ? "" : FormatDuration(policy.keep_ms),
             policy.keep_ms != 0 && policy.max_bytes != 0 ? " or " : "",
             policy.max_bytes == 0 ? "" : Cat(policy.max_bytes, "B"));
}

std::string CountsJson(const std::vector<head::NamedCount>& counts) {
  return JsonList(counts, [](const head::NamedCount& entry) {
    return Cat(R"({"name":)", JsonString(entry.name), R"(,"value":)", entry.count, "}");
  });
}

// In Prometheus a block ends before its maxTime.
std::string BlockMetaJson(const db::BlockState& block) {
  return JsonObject()
      .Text("ulid", block.name)
      .Number("minTime", block.range.min)
      .Number("maxTime", SaturatingAdd(block.range.max, 1))
      .Object("stats",
              JsonObject().Number("numSamples", block.samples).Number("numSeries", block.series))
      .json();
}

}  // namespace

absl::Status AnswerBuildInfo(const QueryCall& call) {
  return call.out.Write(
      SuccessJson(Cat(R"({"version":")", kPrometheusVersion, R"(","revision":)",
                      JsonString("millrace-" + call.options.version),
                      R"(,"branch":"","buildUser":"","buildDate":"","goVersion":""})")));
}

// Never sends a piece, since it runs on an I/O thread.
absl::Status AnswerFlags(const QueryCall& call) {
  std::string fields;
  for (const auto& [name, value] : call.options.flags) {
    fields += Cat(fields.empty() ? "" : ",", JsonString(name), ":", JsonString(value));
  }
  call.out.Append(SuccessJson(Cat("{", fields, "}")));
  return absl::OkStatus();
}

absl::Status AnswerRuntimeInfo(const QueryCall& call) {
  return call.out.Write(
      SuccessJson(Cat(R"({"startTime":")", FormatTime(call.options.start_time), R"(","CWD":)",
                      JsonString(WorkingFolder()), R"(,"hostname":)", JsonString(http::HostName()),
                      R"(,"serverTime":")", FormatTime(call.request.now),
                      R"(","storageRetention":")", DescribeRetention(call.db.retention()), "\"}")));
}

absl::Status AnswerTsdbStatus(const QueryCall& call) {
  constexpr int64_t kMaxEntries = 10'000;
  const std::string_view text = call.parameters.Get("limit");
  const int64_t limit = text.empty() ? 10 : ParseInteger(text).value_or(0);
  if (limit < 1) return absl::InvalidArgumentError("limit must be a positive number");
  if (limit > kMaxEntries) {
    return absl::InvalidArgumentError(Cat("limit must not exceed ", kMaxEntries));
  }
  const head::HeadCardinality head = call.db.MeasureHead(limit);
  return call.out.Write(SuccessJson(
      Cat(R"({"headStats":{"numSeries":)", head.series, R"(,"numLabelPairs":)", head.labels,
          R"(,"chunkCount":)", head.series, R"(,"minTime":)", head.range.min, R"(,"maxTime":)",
          head.range.max, R"(},"seriesCountByMetricName":)", CountsJson(head.series_by_metric),
          R"(,"labelValueCountByLabelName":)", CountsJson(head.values_by_name),
          R"(,"memoryInBytesByLabelName":)", CountsJson(head.bytes_by_name),
          R"(,"seriesCountByLabelValuePair":)", CountsJson(head.series_by_label), "}")));
}

absl::Status AnswerQueryStatus(const QueryCall& call) {
  return call.out.Write(SuccessJson(call.tracker.ToJson()));
}

absl::Status AnswerConfig(const QueryCall& call) {
  return call.out.Write(SuccessJson(JsonObject().Text("yaml", call.options.config->Get()).json()));
}

absl::Status AnswerBlocks(const QueryCall& call) {
  const std::string blocks = JsonList(call.db.state().blocks, BlockMetaJson);
  return call.out.Write(SuccessJson(JsonObject().Json("blocks", blocks).json()));
}

// The route answers 503 until the replay has ended, so nothing is left of it.
absl::Status AnswerWalReplay(const QueryCall& call) {
  return call.out.Write(
      SuccessJson(JsonObject().Number("min", 0).Number("max", 0).Number("current", 0).json()));
}

// Millrace does not evaluate rules, scrape or send notifications.

absl::Status AnswerRules(const QueryCall& call) {
  return call.out.Write(SuccessJson(R"({"groups":[]})"));
}

absl::Status AnswerAlerts(const QueryCall& call) {
  return call.out.Write(SuccessJson(R"({"alerts":[]})"));
}

absl::Status AnswerTargets(const QueryCall& call) {
  return call.out.Write(
      SuccessJson(R"({"activeTargets":[],"droppedTargets":[],"droppedTargetCounts":{}})"));
}

absl::Status AnswerScrapePools(const QueryCall& call) {
  return call.out.Write(SuccessJson(JsonObject().Json("scrapePools", "[]").json()));
}

absl::Status AnswerRelabelSteps(const QueryCall&) {
  return InParameter("scrapePool", absl::InvalidArgumentError("Millrace has no scrape pools"));
}

absl::Status AnswerAlertmanagers(const QueryCall& call) {
  return call.out.Write(SuccessJson(
      JsonObject().Json("activeAlertmanagers", "[]").Json("droppedAlertmanagers", "[]").json()));
}

absl::Status AnswerEmptyList(const QueryCall& call) { return call.out.Write(SuccessJson("[]")); }

// Tells the client of an event stream not to connect again.
absl::Status AnswerNoContent(const QueryCall& call) {
  call.out.SetNoContent();
  return absl::OkStatus();
}

}  // namespace millrace::api
