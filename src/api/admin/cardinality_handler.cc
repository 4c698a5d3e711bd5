// The route that tells what holds the series and the bytes.

#include <cmath>

#include "api/envelope.h"
#include "api/json_text.h"
#include "api/query/query_call.h"
#include "api/query/query_parameters.h"
#include "base/text.h"
#include "db/inspect/cardinality.h"

namespace millrace::api {
namespace {

constexpr int64_t kMaxCardinalityRows = 10'000;

absl::Status BadCardinalityParameter(std::string_view name, std::string_view why) {
  return InParameter(name, absl::InvalidArgumentError(ToAbsl(why)));
}

absl::StatusOr<db::CardinalityRequest> ReadCardinalityRequest(const Parameters& parameters,
                                                              Timestamp now) {
  db::CardinalityRequest request = {.focus = std::string(parameters.Get("focus"))};
  MR_ASSIGN(request.any_of, ReadSelectors(parameters));
  TimeRange& period = request.period;
  MR_ASSIGN(period.max, InParameter("end", ReadTimeOr(parameters, "end", now)));
  MR_ASSIGN(period.min, InParameter("start", ReadTimeOr(parameters, "start",
                                                        SaturatingAdd(period.max, -kDayMs))));
  if (period.empty()) return BadCardinalityParameter("end", "it is before the start");

  if (const std::string_view sort = parameters.Get("sort"); sort == "bytes") {
    request.order = db::CardinalityOrder::kBytes;
  } else if (sort == "growth") {
    request.order = db::CardinalityOrder::kGrowth;
  } else if (!sort.empty() && sort != "series") {
    return BadCardinalityParameter("sort",
                                   Cat(Quote(sort), " is not one of series, bytes, growth"));
  }
  if (const std::string_view text = parameters.Get("limit"); !text.empty()) {
    const int64_t limit = ParseInteger(text).value_or(0);
    if (limit < 1 || limit > kMaxCardinalityRows)
      return BadCardinalityParameter("limit", Cat("it must be from 1 to ", kMaxCardinalityRows));
    request.limit = limit;
  }
  return request;
}

std::string CardinalityCountsJson(const db::CardinalityCounts& counts) {
  return Cat(R"("series":)", counts.series, R"(,"previousSeries":)", counts.previous_series,
             R"(,"bytes":)", std::llround(counts.bytes), R"(,"previousBytes":)",
             std::llround(counts.previous_bytes));
}

// `describe` gives the fields before a row's counts.
absl::Status WriteCardinalityList(std::string_view name, const db::CardinalityList& list,
                                  std::string (*describe)(const db::CardinalityRow&),
                                  ReplyBody& out) {
  out.Append(Cat(R"(,")", name, R"(":[)"));
  for (const char* comma = ""; const db::CardinalityRow& row : list.rows) {
    MR_TRY(out.Write(Cat(std::exchange(comma, ","), "{", describe(row), ",",
                         CardinalityCountsJson(row.counts), "}")));
  }
  return out.Write("]");
}

}  // namespace

absl::Status AnswerCardinality(const QueryCall& call) {
  MR_ASSIGN(const db::CardinalityRequest request,
            ReadCardinalityRequest(call.parameters, call.request.now));
  MR_ASSIGN(const db::CardinalityStats cardinality, call.db.CountSeries(request, call.context));
  call.out.Append(Cat(kSuccessOpening, R"({"start":)", request.period.min, R"(,"end":)",
                      request.period.max, R"(,"total":{)", CardinalityCountsJson(cardinality.total),
                      R"(,"unflushedSeries":)", cardinality.unflushed_series, R"(,"metrics":)",
                      cardinality.metrics.size, R"(,"labels":)", cardinality.labels.size,
                      R"(,"values":)", cardinality.values.size, "}"));
  const auto metric = [](const db::CardinalityRow& row) {
    return Cat(R"("name":)", JsonString(row.value));
  };
  const auto label = [](const db::CardinalityRow& row) {
    return Cat(R"("name":)", JsonString(row.name), R"(,"values":)", row.values,
               R"(,"previousValues":)", row.previous_values);
  };
  const auto value = [](const db::CardinalityRow& row) {
    return Cat(R"("name":)", JsonString(row.name), R"(,"value":)", JsonString(row.value));
  };
  MR_TRY(WriteCardinalityList("metrics", cardinality.metrics, metric, call.out));
  MR_TRY(WriteCardinalityList("labels", cardinality.labels, label, call.out));
  MR_TRY(WriteCardinalityList("values", cardinality.values, value, call.out));
  return call.out.Write("}" + SuccessClosing({}, {}));
}

}  // namespace millrace::api
