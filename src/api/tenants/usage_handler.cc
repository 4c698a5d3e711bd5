// /api/v1/status/tenants: the usage and the limits of the tenants that a request may see.

#include "api/json_object.h"
#include "api/query/query_call.h"
#include "promql/parser/go_text.h"

namespace millrace::api {
namespace {

JsonObject AccountJson(const tenancy::Account* account) {
  const tenancy::Account::Usage& usage = account->usage;
  const tenancy::TenantLimits limits = account->limits();
  return JsonObject()
      .Text("name", account->name())
      .Number("activeSeries", usage.series.load())
      .Number("blockBytes", usage.stored_bytes.load())
      .Number("samples", usage.samples.load())
      .Number("refusals", usage.refused_samples.load())
      .Number("limitedWrites", usage.limited_writes.load())
      .Number("queries", usage.queries.load())
      .Json("querySeconds", promql::GoPlainFloat(static_cast<double>(usage.query_ns) / 1e9))
      .Number("limitedQueries", usage.limited_queries.load())
      .Json("limits", JsonObject()
                          .Number("samplesPerSecond", limits.samples_per_second)
                          .Number("queriesPerSecond", limits.queries_per_second)
                          .Number("concurrentQueries", limits.concurrent_queries));
}

}  // namespace

// Uses Append(), because Write() may block on a large reply, and this runs on an I/O thread.
absl::Status AnswerTenantUsage(const QueryCall& call) {
  call.out.Append(SuccessJson(JsonList(call.store.VisibleAccounts(), AccountJson)));
  return absl::OkStatus();
}

}  // namespace millrace::api
