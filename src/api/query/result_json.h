#pragma once

#include <string>

#include "api/reply_body.h"
#include "promql/engine/engine.h"

namespace millrace {

// The "result" of a query. `steps` has a step above 0 if it is a range query's.
absl::Status WriteResultJson(const QueryResult& result, QuerySteps steps, ReplyBody& out);

// The "samples" of its "stats".
std::string SampleStatsJson(const QueryStats& stats, QuerySteps steps);

}  // namespace millrace
