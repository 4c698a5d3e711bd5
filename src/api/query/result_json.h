#pragma once

#include <span>
#include <string>

#include "api/json_object.h"
#include "api/reply_body.h"
#include "promql/engine/engine.h"

namespace millrace::api {

// Writes the "result" member of a query's reply. `steps.step_ms` is above 0 for a range query.
// `series` takes the place of the result's own, which the cache may hold.
absl::Status WriteResultJson(const promql::QueryResult& result,
                             std::span<const promql::ResultSeries> series, promql::QuerySteps steps,
                             ReplyBody& out);

// The "samples" member of the reply's "stats".
JsonObject SampleStatsJson(const promql::QueryStats& stats, promql::QuerySteps steps);

}  // namespace millrace::api
