#pragma once

#include <string>

#include "api/json_object.h"
#include "api/reply_body.h"
#include "promql/engine/engine.h"

namespace millrace::api {

// The "result" of a query. `steps` has a step above 0 if it is a range query's.
absl::Status WriteResultJson(const promql::QueryResult& result, promql::QuerySteps steps,
                             ReplyBody& out);

// The "samples" of its "stats".
JsonObject SampleStatsJson(const promql::QueryStats& stats, promql::QuerySteps steps);

}  // namespace millrace::api
