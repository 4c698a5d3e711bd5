#include "cli/query/query_answer.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include <simdjson.h>

#include "base/text.h"
#include "base/text_scan.h"
#include "cli/transfer/server_reply.h"

namespace millrace::cli {
namespace {

// Each of these throws if the JSON has another shape.
using JsonElement = simdjson::dom::element;

std::string_view TextIn(simdjson::simdjson_result<JsonElement> element) {
  return element.get_string().value();
}

AnswerPoint PointFromJson(JsonElement pair) {
  const Timestamp time = std::llround(pair.at(0).get_double().value() * kSecondMs);
  const JsonElement value = pair.at(1).value();
  if (value.is_string()) return {time, std::string(TextIn(pair.at(1)))};
  AnswerPoint point = {
      time, Cat("{count:", TextIn(value["count"]), ", sum:", TextIn(value["sum"]), "}"), false};
  const auto add = [&](simdjson::simdjson_result<JsonElement> number) {
    point.histogram.push_back(std::strtod(number.get_c_str().value(), nullptr));
  };
  add(value["count"]);
  add(value["sum"]);
  if (simdjson::dom::array buckets; value["buckets"].get(buckets) == simdjson::SUCCESS) {
    for (const JsonElement bucket : buckets) {
      for (const size_t field : {1, 2, 3}) add(bucket.at(field));
    }
  }
  return point;
}

AnsweredSeries SeriesFromJson(JsonElement json) {
  AnsweredSeries series;
  const simdjson::dom::object fields = json.get_object().value();
  for (const auto [key, value] : fields) {
    if (key == "metric") {
      std::vector<LabelView> labels;
      const simdjson::dom::object metric = value.get_object().value();
      for (const auto [name, text] : metric) labels.push_back({name, text.get_string().value()});
      series.labels.Assign(labels);
    } else if (key == "value" || key == "histogram") {
      series.points.push_back(PointFromJson(value));
    } else if (key == "values" || key == "histograms") {
      const simdjson::dom::array pairs = value.get_array().value();
      for (const JsonElement pair : pairs) series.points.push_back(PointFromJson(pair));
    }
  }
  std::ranges::sort(series.points, {}, &AnswerPoint::time);
  return series;
}

absl::StatusOr<QueryAnswer> AnswerFromJson(JsonElement root) {
  if (TextIn(root["status"]) != "success") return absl::UnknownError(ToAbsl(TextIn(root["error"])));
  const std::string_view type = TextIn(root["data"]["resultType"]);
  const JsonElement result = root["data"]["result"].value();
  QueryAnswer answer = {.is_matrix = type == "matrix"};
  if (type == "scalar" || type == "string") {
    answer.series.push_back({.points = {PointFromJson(result)}});
    answer.series[0].points[0].is_number = type == "scalar";
  } else {
    const simdjson::dom::array all = result.get_array().value();
    for (const JsonElement series : all) answer.series.push_back(SeriesFromJson(series));
  }
  for (const char* kind : {"warnings", "infos"}) {
    simdjson::dom::array notes;
    if (root[kind].get(notes) != simdjson::SUCCESS) continue;
    for (const JsonElement note : notes) answer.notes.emplace_back(note.get_string().value());
  }
  return answer;
}

}  // namespace

absl::StatusOr<QueryReply> SendQuery(const http::HttpClient& client, std::string_view target) {
  // Sent as a form, because a query may be too long for a URL.
  const std::string path(TakeUntil(target, '?'));
  MR_ASSIGN(const auto reply,
            client.Send({.method = "POST",
                         .target = path,
                         .headers = {{"Content-Type", "application/x-www-form-urlencoded"}},
                         .body = target}));
  MR_ASSIGN(std::string body, reply->ReadBody());
  return QueryReply{reply->status, std::move(body)};
}

absl::StatusOr<QueryAnswer> ParseQueryAnswer(int status, const std::string& body) {
  simdjson::dom::parser parser;
  try {
    return AnswerFromJson(parser.parse(body).value());
  } catch (const simdjson::simdjson_error&) {
    return absl::UnknownError(DescribeOtherReply(status, body));
  }
}

}  // namespace millrace::cli
