// /api/v1/status/cardinality: which metrics, labels and values account for the series and bytes.

#include <cmath>

#include "api/envelope.h"
#include "api/json_object.h"
#include "api/query/query_call.h"
#include "api/query/query_parameters.h"
#include "base/text.h"
#include "db/inspect/cardinality.h"

namespace millrace::api {
namespace {

constexpr int64_t kMaxCardinalityRows = 10'000;

absl::StatusOr<db::CardinalityRequest> ReadCardinalityRequest(const Parameters& parameters,
                                                              Timestamp now) {
  db::CardinalityRequest request = {.focus = std::string(parameters.Get("focus"))};
  MR_ASSIGN(request.any_of, ReadSelectors(parameters));
  TimeRange& period = request.period;
  MR_ASSIGN(period.max, InParameter("end", ReadTimeOr(parameters, "end", now)));
  MR_ASSIGN(period.min, InParameter("start", ReadTimeOr(parameters, "start",
                                                        SaturatingAdd(period.max, -kDayMs))));
  if (period.empty()) return BadParameter("end", "it is before the start");

  if (const std::string_view sort = parameters.Get("sort"); sort == "bytes") {
    request.order = db::CardinalityOrder::kBytes;
  } else if (sort == "growth") {
    request.order = db::CardinalityOrder::kGrowth;
  } else if (!sort.empty() && sort != "series") {
    return BadParameter("sort", Cat(Quote(sort), " is not one of series, bytes, growth"));
  }
  if (const std::string_view text = parameters.Get("limit"); !text.empty()) {
    const int64_t limit = ParseInteger(text).value_or(0);
    if (limit < 1 || limit > kMaxCardinalityRows)
      return BadParameter("limit", Cat("it must be from 1 to ", kMaxCardinalityRows));
    request.limit = limit;
  }
  return request;
}

JsonObject WithCounts(JsonObject json, const db::CardinalityCounts& counts) {
  return json.Number("series", counts.series)
      .Number("previousSeries", counts.previous_series)
      .Number("bytes", std::llround(counts.bytes))
      .Number("previousBytes", std::llround(counts.previous_bytes));
}

// `describe` returns the members that come before a row's counts.
absl::Status WriteCardinalityList(std::string_view name, const db::CardinalityList& list,
                                  JsonObject (*describe)(const db::CardinalityRow&),
                                  ReplyBody& out) {
  out.Append(Cat(",", JsonString(name), ":["));
  for (const char* comma = ""; const db::CardinalityRow& row : list.rows) {
    MR_TRY(out.Write(std::exchange(comma, ",") + WithCounts(describe(row), row.counts).json()));
  }
  return out.Write("]");
}

}  // namespace

absl::Status AnswerCardinality(const QueryCall& call) {
  MR_ASSIGN(const db::CardinalityRequest request,
            ReadCardinalityRequest(call.parameters, call.request.now));
  MR_ASSIGN(const db::CardinalityStats cardinality, call.store.CountSeries(request, call.context));
  JsonObject total = WithCounts({}, cardinality.total);
  total.Number("unflushedSeries", cardinality.unflushed_series)
      .Number("metrics", cardinality.metrics.size)
      .Number("labels", cardinality.labels.size)
      .Number("values", cardinality.values.size);
  JsonObject data;
  data.Number("start", request.period.min).Number("end", request.period.max).Json("total", total);
  call.out.Append(Cat(kSuccessOpening, data.unclosed()));
  using Row = const db::CardinalityRow&;
  const auto metric = [](Row row) { return JsonObject().Text("name", row.value); };
  const auto label = [](Row row) {
    return JsonObject()
        .Text("name", row.name)
        .Number("values", row.values)
        .Number("previousValues", row.previous_values);
  };
  const auto value = [](Row row) {
    return JsonObject().Text("name", row.name).Text("value", row.value);
  };
  MR_TRY(WriteCardinalityList("metrics", cardinality.metrics, metric, call.out));
  MR_TRY(WriteCardinalityList("labels", cardinality.labels, label, call.out));
  MR_TRY(WriteCardinalityList("values", cardinality.values, value, call.out));
  return call.out.Write("}" + SuccessClosing({}, {}));
}

}  // namespace millrace::api
