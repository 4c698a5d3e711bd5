#include "api/ingest/import_reply.h"

#include "api/envelope.h"
#include "base/text.h"

namespace millrace::api {
namespace {

using ImportProblem = storage::ImportReport::Problem;

std::string_view KindOfPlace(const ImportOutcome& outcome, const ImportProblem& problem) {
  return outcome.files ? (*outcome.files)[problem.file].place : outcome.place;
}

JsonObject ImportProblemJson(const ImportOutcome& outcome, const ImportProblem& problem) {
  JsonObject json;
  if (outcome.files) json.Quoted("file", (*outcome.files)[problem.file].name);
  json.Number(KindOfPlace(outcome, problem), problem.place).Quoted("error", problem.message);
  return problem.is_expired ? json.Bool("expired", true) : json;
}

JsonObject SampleAgesJson(const storage::SampleAges& ages, TimeRange held) {
  const auto group_json = [](const auto& entry) {
    return JsonObject()
        .Number("keepMs", entry.first)
        .Number("samples", entry.second.samples)
        .Number("minTime", entry.second.times.min)
        .Number("maxTime", entry.second.times.max);
  };
  return JsonObject()
      .Number("sizeCutoff", held.min)
      .Number("countedFrom", held.max)
      .Json("groups", JsonList(ages.by_keep_ms(), group_json));
}

JsonObject ImportReportJson(const ImportOutcome& outcome, const ImportTarget& target) {
  const storage::ImportReport& report = outcome.report;
  const auto problem_json = [&](const auto& one) { return ImportProblemJson(outcome, one); };
  std::vector<std::string> warnings(report.warnings.begin(), report.warnings.end());
  if (report.dropped > 0)
    warnings.push_back(Cat("drop rules of --config.file discarded ", report.dropped, " samples"));
  JsonObject json;
  json.Number("stored", report.held())
      .Number("refused", report.refused)
      .Number("expired", report.expired)
      .Number("overwritten", report.overwritten)
      .Number("repeated", report.repeated)
      .Number("skipped", report.skipped)
      .Number("dropped", report.dropped)
      .Number("histograms", report.histograms)
      .Number("exemplars", report.exemplars)
      .Number("metadata", report.metadata)
      .Bool("readToEnd", outcome.read.ok())
      .Json("refusals", JsonList(report.problems, problem_json))
      .Json("warnings", JsonList(warnings, Quote))
      .Quoted("storeId", target.store_id)
      .Number("startTime", target.start_time);
  if (outcome.dry_run_series) json.Json("series", JsonList(*outcome.dry_run_series, Quote));
  if (outcome.files) json.Number("files", outcome.files->size());
  if (outcome.ages) json.Json("ages", SampleAgesJson(*outcome.ages, target.retention.held()));
  return json;
}

http::Response ImportFailure(int status, std::string_view message, std::string_view report_json) {
  JsonObject json = ErrorEnvelope(status == 503 ? "unavailable" : "bad_data");
  json.Quoted("error", message).Json("data", report_json);
  http::Response response(status, "application/json", json.json() + "\n");
  if (status == 503) response.AddHeader("Retry-After", "1");
  return response;
}

}  // namespace

http::Response ImportReply(const ImportOutcome& outcome, const ImportTarget& target) {
  const storage::ImportReport& report = outcome.report;
  const JsonObject json = ImportReportJson(outcome, target);
  if (!outcome.stored.ok()) return ImportFailure(503, std::string(outcome.stored.message()), json);
  if (!outcome.read.ok()) {
    return ImportFailure(absl::IsInvalidArgument(outcome.read) ? 400 : 503,
                         std::string(outcome.read.message()), json);
  }
  if (report.refused == 0) return {200, "application/json", SuccessJson(json) + "\n"};
  std::string message = Cat(report.refused, " refused, ", report.held(),
                            outcome.dry_run_series ? " checked" : " stored");
  if (!report.problems.empty() && !outcome.files) {
    const ImportProblem& first = report.problems.front();
    message += Cat("; ", outcome.place, " ", first.place, ": ", first.message);
  }
  return ImportFailure(400, message, json);
}

http::Response ImportRefusal(int status, std::string_view message) {
  return ImportFailure(status, message, ImportReportJson({.read = absl::UnknownError("")}, {}));
}

}  // namespace millrace::api
