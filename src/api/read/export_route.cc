#include "api/read/export_route.h"

#include "api/envelope.h"
#include "api/parameters.h"
#include "api/query/query_parameters.h"
#include "api/read/background_sink.h"
#include "base/log.h"
#include "formats/format_table.h"
#include "model/regex_scope.h"
#include "storage/dedup/dropped_labels.h"
#include "storage/dedup/replica_join.h"
#include "storage/dedup/series_groups.h"
#include "storage/derived_hints.h"
#include "storage/lookup.h"

namespace millrace::api {
namespace {

constexpr size_t kExportThreads = 4;
constexpr size_t kMaxWaitingExports = 100;

struct ExportPlan {
  const formats::DataFormat* format = nullptr;
  std::vector<Selector> selectors;
  TimeRange range;
  bool lossy = false;
  std::vector<storage::DroppedLabel> dropped;
  std::vector<std::string> joined_on;  // Replica labels.
};

// Dropping a replica label implies joining the replicas on it.
absl::Status PlanLabels(const Parameters& parameters, const storage::ReplicaJoiner& replicas,
                        ExportPlan& plan) {
  MR_ASSIGN(const bool dedup, parameters.GetBool("dedup"));
  if (dedup) plan.joined_on.assign(replicas.labels().begin(), replicas.labels().end());
  for (const std::string_view text : parameters.GetAll("drop_label")) {
    MR_ASSIGN(storage::DroppedLabel label,
              InParameter("drop_label", storage::DroppedLabel::Parse(text)));
    if (label.value.empty() && replicas.JoinsOn(label.name)) plan.joined_on.push_back(label.name);
    plan.dropped.push_back(std::move(label));
  }
  return absl::OkStatus();
}

absl::StatusOr<ExportPlan> PlanExport(const http::RequestView& request,
                                      const storage::ReplicaJoiner& replicas) {
  MR_ASSIGN(const Parameters parameters, Parameters::FromFormAndQuery(request));
  MR_TRY(
      parameters.AllowOnly({"match[]", "start", "end", "format", "lossy", "dedup", "drop_label"}));
  const RegexScope regexes;
  ExportPlan plan;
  MR_ASSIGN(plan.format, formats::FindExportFormat(parameters.Get("format")));
  MR_ASSIGN(plan.selectors, InParameter("match[]", ReadSelectors(parameters)));
  if (plan.selectors.empty()) {
    return absl::InvalidArgumentError(
        R"(no match[] parameter provided; {__name__!=""} selects every series)");
  }
  MR_ASSIGN(plan.range.min, parameters.GetTime("start", kMinTime));
  MR_ASSIGN(plan.range.max, parameters.GetTime("end", kMaxTime));
  if (plan.range.empty()) return absl::InvalidArgumentError("end is before start");
  MR_ASSIGN(plan.lossy, parameters.GetBool("lossy"));
  MR_TRY(PlanLabels(parameters, replicas, plan));
  return plan;
}

class ReplySink final : public ByteSink {
 public:
  ReplySink(http::ResponseWriter& writer, std::string_view content_type)
      : writer_(writer), head_(200, content_type, "") {}

  absl::Status Write(std::string_view bytes) override {
    has_started_ = true;
    return writer_.Stream(head_, bytes, http::Deadline::max());
  }
  bool has_started() const { return has_started_; }

 private:
  http::ResponseWriter& writer_;
  const http::Response head_;
  bool has_started_ = false;
};

// Takes the union of the selectors before the join, because each may select a different replica of
// the same series.
absl::StatusOr<std::unique_ptr<storage::SeriesSet>> SelectJoined(
    const storage::Queryable& source, const ExportPlan& plan, const storage::ReadContext& context) {
  MR_ASSIGN(std::unique_ptr<storage::SeriesSet> series,
            storage::SelectAny(source, plan.selectors, plan.range, context));
  MR_ASSIGN(const bool has_replicas, storage::HasAnyLabel(*series, plan.joined_on, context));
  if (!has_replicas) return series;
  series.reset();
  MR_ASSIGN(series, storage::SelectAny(source, plan.selectors, storage::RangeForChoice(plan.range),
                                       context));
  return storage::JoinReplicas(std::move(series), plan.joined_on, plan.range,
                               storage::ReplicaValues::kAsStored, context);
}

absl::Status WriteExport(const storage::Queryable& source, const ExportPlan& plan,
                         const storage::ReadContext& context, ReplySink& out) {
  MR_TRY(context.Check());
  MR_ASSIGN(std::unique_ptr<storage::SeriesSet> series, SelectJoined(source, plan, context));
  MR_ASSIGN(series, storage::DropLabels(std::move(series), plan.dropped, context));
  series = storage::RestoreResets(std::move(series));
  std::vector<MetricMetadata> metadata;
  MemoryReservation reservation(context.memory);
  if (plan.format->exports_metadata) {
    MR_ASSIGN(metadata, source.ReadMetadata(context));
    MR_TRY(reservation.Grow(storage::MetadataBytes(metadata)));
  }
  BackgroundSink background(out);
  MR_TRY(plan.format->write({*series, metadata, context, plan.lossy}, background));
  MR_TRY(background.Finish());
  return out.has_started() ? absl::OkStatus() : out.Write("");
}

void AnswerExport(const StoreView& source, const ExportPlan& plan, const QueryLimits& limits,
                  std::string_view client, http::ResponseWriter& writer) {
  MemoryBudget memory = limits.NewBudget();
  ReplySink out(writer, plan.format->content_types.front());
  const storage::ReadContext context = {
      .cancelled = &writer.cancelled(), .memory = &memory, .cache_samples = false};
  const absl::Status status = WriteExport(*source.Pin(), plan, context, out);
  if (status.ok()) return writer.EndStream();
  const bool is_bad_request = !out.has_started() && absl::IsInvalidArgument(status);
  Log(is_bad_request || absl::IsCancelled(status) ? LogLevel::kDebug : LogLevel::kWarn,
      "an export failed", {{"client", client}, {"err", status}});
  if (out.has_started()) return writer.Abort();
  writer.Reply(absl::IsUnavailable(status) ? ApiBusy(std::string(status.message()))
                                           : ApiError(status));
}

}  // namespace

ExportRoute::ExportRoute(const QueryLimits& limits, const storage::ReplicaJoiner& replicas)
    : limits_(limits),
      replicas_(replicas),
      exporters_("export", {kExportThreads, kMaxWaitingExports}, "too many exports are waiting") {}

void ExportRoute::Export(const StoreView& source, const http::RequestView& request,
                         http::ResponseWriter& writer) {
  absl::StatusOr<ExportPlan> plan = PlanExport(request, replicas_);
  if (!plan.ok()) return writer.Reply(ApiError(plan.status()));
  tenancy::Job run = [this, source, &writer, client = request.client,
                      plan = *std::move(plan)](size_t) {
    AnswerExport(source, plan, source.Limit(limits_), client, writer);
  };
  const absl::Status queued = exporters_.Post(source.requester(), std::move(run));
  if (!queued.ok()) writer.Reply(http::Response::TryAgain(std::string(queued.message())));
}

}  // namespace millrace::api
