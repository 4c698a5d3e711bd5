// The routes that describe the server.

#include <unistd.h>

#include <array>
#include <climits>

#include "api/envelope.h"
#include "api/json_object.h"
#include "api/query/query_call.h"
#include "api/query/query_parameters.h"
#include "api/query/query_tracker.h"
#include "base/text.h"
#include "db/inspect/store_state.h"
#include "http/auth/local_names.h"

namespace millrace::api {
namespace {

// Clients such as Grafana choose their requests by this version, so it is the version of the
// Prometheus API that Millrace serves, not Millrace's own.
constexpr std::string_view kPrometheusVersion = "3.14.0";

std::string WorkingDirectory() {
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
    return JsonObject().Text("name", entry.name).Number("value", entry.count);
  });
}

// Prometheus's maxTime is exclusive, and ours is inclusive.
JsonObject BlockMetaJson(const db::BlockState& block) {
  return JsonObject()
      .Text("ulid", block.name)
      .Number("minTime", block.range.min)
      .Number("maxTime", SaturatingAdd(block.range.max, 1))
      .Json("stats",
            JsonObject().Number("numSamples", block.samples).Number("numSeries", block.series));
}

}  // namespace

absl::Status AnswerBuildInfo(const QueryCall& call) {
  JsonObject info;
  info.Text("version", kPrometheusVersion).Text("revision", "millrace-" + call.options.version);
  for (const char* unknown : {"branch", "buildUser", "buildDate", "goVersion"})
    info.Text(unknown, "");
  return call.Succeed(info);
}

// Uses Append(), because Write() may block on a large reply, and this runs on an I/O thread.
absl::Status AnswerFlags(const StoreCall& call) {
  JsonObject flags;
  for (const auto& [name, value] : call.server.flags) flags.Text(name, value);
  call.out.Append(SuccessJson(flags));
  return absl::OkStatus();
}

absl::Status AnswerRuntimeInfo(const StoreCall& call) {
  return call.Succeed(JsonObject()
                          .Text("startTime", FormatTime(call.options.start_time))
                          .Text("CWD", WorkingDirectory())
                          .Text("hostname", http::HostName())
                          .Text("serverTime", FormatTime(call.request.now))
                          .Text("storageRetention", DescribeRetention(call.db.retention())));
}

absl::Status AnswerTsdbStatus(const QueryCall& call) {
  constexpr int64_t kMaxEntries = 10'000;
  const std::string_view text = call.parameters.Get("limit");
  const int64_t limit = text.empty() ? 10 : ParseInteger(text).value_or(0);
  if (limit < 1) return absl::InvalidArgumentError("limit must be a positive number");
  if (limit > kMaxEntries) {
    return absl::InvalidArgumentError(Cat("limit must not exceed ", kMaxEntries));
  }
  MR_ASSIGN(const head::HeadCardinality head,
            call.store.MeasureHead(limit, call.request.now, call.context));
  JsonObject stats;
  stats.Number("numSeries", head.series).Number("numLabelPairs", head.labels);
  stats.Number("chunkCount", head.series);
  stats.Number("minTime", head.range.min).Number("maxTime", head.range.max);
  return call.Succeed(JsonObject()
                          .Json("headStats", stats)
                          .Json("seriesCountByMetricName", CountsJson(head.series_by_metric))
                          .Json("labelValueCountByLabelName", CountsJson(head.values_by_name))
                          .Json("memoryInBytesByLabelName", CountsJson(head.bytes_by_name))
                          .Json("seriesCountByLabelValuePair", CountsJson(head.series_by_label)));
}

absl::Status AnswerQueryStatus(const QueryCall& call) {
  return call.Succeed(call.tracker.ToJson());
}

absl::Status AnswerConfig(const StoreCall& call) {
  return call.Succeed(JsonObject().Text("yaml", call.server.config->Get()));
}

absl::Status AnswerBlocks(const StoreCall& call) {
  return call.Succeed(JsonObject().Json("blocks", JsonList(call.db.state().blocks, BlockMetaJson)));
}

// The Alertmanagers belong to the whole store, so a tenant sees none.
absl::Status AnswerAlertmanagers(const QueryCall& call) {
  notifier::AlertmanagerList list;
  if (call.options.notifier != nullptr && call.store.scope().is_whole_store())
    list = call.options.notifier->alertmanagers();
  const auto entry = [](const std::string& url) { return JsonObject().Text("url", url); };
  call.out.Append(SuccessJson(JsonObject()
                                  .Json("activeAlertmanagers", JsonList(list.active, entry))
                                  .Json("droppedAlertmanagers", JsonList(list.dropped, entry))));
  return absl::OkStatus();
}

absl::Status AnswerRelabelSteps(const QueryCall&) {
  return BadParameter("scrapePool", "Millrace has no scrape pools");
}

// Tells the client of an event stream not to connect again.
absl::Status AnswerNoContent(const QueryCall& call) {
  call.out.SetNoContent();
  return absl::OkStatus();
}

}  // namespace millrace::api
