#include "cli/query/query_answer.h"

#include <algorithm>
#include <cmath>

#include <simdjson.h>

#include "base/text.h"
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
  return {time, Cat("{count:", TextIn(value["count"]), ", sum:", TextIn(value["sum"]), "}"), false};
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

absl::StatusOr<QueryAnswer> ParseQueryAnswer(int status, const std::string& body) {
  simdjson::dom::parser parser;
  try {
    return AnswerFromJson(parser.parse(body).value());
  } catch (const simdjson::simdjson_error&) {
    return absl::UnknownError(DescribeOtherReply(status, body));
  }
}

}  // namespace millrace::cli
