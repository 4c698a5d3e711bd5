// The route that tells what holds the series and the bytes.

#include <cmath>

#include "base/text.h"
#include "db/inspect/cardinality.h"
#include "api/envelope.h"
#include "api/json_text.h"
#include "api/query/query_call.h"
#include "api/query/query_parameters.h"

namespace millrace {
namespace {

constexpr int64_t kMostCensusRows = 10'000;

absl::Status BadCensusParameter(std::string_view name, std::string_view why) {
  return InParameter(name, absl::InvalidArgumentError(ToAbsl(why)));
}

absl::StatusOr<CensusRequest> ReadCensusRequest(const Parameters& parameters, Timestamp now) {
  CensusRequest request = {.focus = std::string(parameters.Get("focus"))};
  MR_ASSIGN(request.any_of, ReadSelectors(parameters));
  TimeRange& period = request.period;
  MR_ASSIGN(period.max, InParameter("end", ReadTimeOr(parameters, "end", now)));
  MR_ASSIGN(period.min, InParameter("start", ReadTimeOr(parameters, "start",
                                                        SaturatingAdd(period.max, -kDayMs))));
  if (period.empty()) return BadCensusParameter("end", "it is before the start");

  if (const std::string_view sort = parameters.Get("sort"); sort == "bytes") {
    request.order = CensusOrder::kBytes;
  } else if (sort == "growth") {
    request.order = CensusOrder::kGrowth;
  } else if (!sort.empty() && sort != "series") {
    return BadCensusParameter("sort", Cat(Quote(sort), " is not one of series, bytes, growth"));
  }
  if (const std::string_view text = parameters.Get("limit"); !text.empty()) {
    const int64_t limit = ParseInteger(text).value_or(0);
    if (limit < 1 || limit > kMostCensusRows)
      return BadCensusParameter("limit", Cat("it must be from 1 to ", kMostCensusRows));
    request.limit = limit;
  }
  return request;
}

std::string CensusCountsJson(const CensusCounts& counts) {
  return Cat(R"("series":)", counts.series, R"(,"previousSeries":)", counts.previous_series,
             R"(,"bytes":)", std::llround(counts.bytes), R"(,"previousBytes":)",
             std::llround(counts.previous_bytes));
}

// `describe` gives the fields before a row's counts.
absl::Status WriteCensusList(std::string_view name, const CensusList& list,
                             std::string (*describe)(const CensusRow&), ReplyBody& out) {
  out.Append(Cat(R"(,")", name, R"(":[)"));
  for (const char* comma = ""; const CensusRow& row : list.rows) {
    MR_TRY(out.Write(Cat(std::exchange(comma, ","), "{", describe(row), ",",
                         CensusCountsJson(row.counts), "}")));
  }
  return out.Write("]");
}

}  // namespace

absl::Status AnswerCardinality(const QueryCall& call) {
  MR_ASSIGN(const CensusRequest request, ReadCensusRequest(call.parameters, call.request.now));
  MR_ASSIGN(const Census census, call.db.CountSeries(request, call.context));
  call.out.Append(Cat(kSuccessOpening, R"({"start":)", request.period.min, R"(,"end":)",
                      request.period.max, R"(,"total":{)", CensusCountsJson(census.total),
                      R"(,"unflushedSeries":)", census.unflushed_series, R"(,"metrics":)",
                      census.metrics.size, R"(,"labels":)", census.labels.size, R"(,"values":)",
                      census.values.size, "}"));
  const auto metric = [](const CensusRow& row) { return Cat(R"("name":)", JsonString(row.value)); };
  const auto label = [](const CensusRow& row) {
    return Cat(R"("name":)", JsonString(row.name), R"(,"values":)", row.values,
               R"(,"previousValues":)", row.previous_values);
  };
  const auto value = [](const CensusRow& row) {
    return Cat(R"("name":)", JsonString(row.name), R"(,"value":)", JsonString(row.value));
  };
  MR_TRY(WriteCensusList("metrics", census.metrics, metric, call.out));
  MR_TRY(WriteCensusList("labels", census.labels, label, call.out));
  MR_TRY(WriteCensusList("values", census.values, value, call.out));
  return call.out.Write("}" + SuccessClosing({}, {}));
}

}  // namespace millrace
