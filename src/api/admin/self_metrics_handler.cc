// /api/v1/status/self_metrics: the contents of /metrics, as the JSON form of Prometheus's protobuf
// message MetricFamily.

#include <array>
#include <cmath>
#include <functional>
#include <utility>

#include <absl/strings/ascii.h>

#include "api/envelope.h"
#include "api/json_object.h"
#include "api/query/query_call.h"
#include "base/metrics.h"
#include "base/text_scan.h"
#include "formats/exposition/exposition_line.h"

namespace millrace::api {
namespace {

// Protobuf's JSON has NaN and the infinities as strings.
std::string ProtoDouble(double value) {
  if (std::isnan(value)) return JsonString("NaN");
  if (std::isinf(value)) return JsonString(value > 0 ? "Infinity" : "-Infinity");
  std::array<char, kJsonNumberRoom> text;
  return {text.data(), WriteSampleValue(value, text.data())};
}

// Gathers the lines of one family, in the order of MetricRegistry::Format().
struct OwnFamily {
  std::string name;
  std::string help;
  MetricType type = MetricType::kUnknown;
  std::vector<std::string> metrics;
  // The buckets and sum of the current histogram, kept until its _count line arrives.
  std::vector<std::string> buckets;
  double sum = 0;

  void Add(const formats::ExpositionSample& sample) {
    const double value = FromBits(sample.point.value);
    JsonObject content;
    std::vector<std::string> labels;
    std::string_view suffix;
    std::string_view bound;
    for (const LabelView& label : sample.labels) {
      if (label.name == kMetricNameLabel) {
        suffix = label.value.substr(name.size());
      } else if (label.name == "le") {
        bound = label.value;
      } else {
        labels.push_back(JsonObject().Text("name", label.name).Text("value", label.value).json());
      }
    }
    if (suffix == "_bucket") {
      // The +Inf bucket is implied by the count. Protobuf's JSON writes a 64-bit integer as a
      // string.
      if (bound == "+Inf") return;
      content.Text("cumulativeCount", Cat(std::llround(value))).Json("upperBound", bound);
      return buckets.push_back(content.json());
    }
    if (suffix == "_sum") {
      sum = value;
      return;
    }
    if (suffix == "_count") {
      content.Text("sampleCount", Cat(std::llround(value)))
          .Json("sampleSum", ProtoDouble(sum))
          .Json("bucket", JsonList(std::exchange(buckets, {}), std::identity()));
    } else {
      content.Json("value", ProtoDouble(value));
    }
    JsonObject metric;
    if (!labels.empty()) metric.Json("label", JsonList(labels, std::identity()));
    metrics.push_back(metric.Json(ApiNameOf(type), content).json());
  }

  std::string ToJson() const {
    return JsonObject()
        .Text("name", name)
        .Text("help", help)
        .Text("type", absl::AsciiStrToUpper(ToAbsl(ApiNameOf(type))))
        .Json("metric", JsonList(metrics, std::identity()))
        .json();
  }
};

absl::StatusOr<std::vector<OwnFamily>> ParseOwnMetrics(std::string_view page) {
  std::vector<OwnFamily> families;
  formats::ExpositionParser parser(/*strict=*/false);
  while (!page.empty()) {
    const std::string_view line = TakeUntil(page, '\n');
    formats::ExpositionComment comment;
    formats::ExpositionSample sample;
    const bool is_comment = line.starts_with('#');
    if (!(is_comment ? parser.ParseComment(line, comment) : parser.ParseSample(line, sample)))
      return absl::InternalError(Cat("cannot read /metrics: ", parser.error()));
    if (!is_comment) {
      families.back().Add(sample);
    } else if (comment.kind == formats::ExpositionComment::Kind::kHelp) {
      families.push_back({std::string(comment.family), std::string(comment.text)});
    } else {
      families.back().type = comment.type;
    }
  }
  return families;
}

}  // namespace

absl::Status AnswerSelfMetrics(const StoreCall& call) {
  const std::string_view pattern = call.parameters.Get("metric_name_pattern");
  MR_ASSIGN(const Matcher wanted,
            InParameter("metric_name_pattern",
                        Matcher::Create(MatchType::kRegex, std::string(kMetricNameLabel),
                                        std::string(pattern.empty() ? ".*" : pattern))));
  MR_ASSIGN(std::vector<OwnFamily> families, ParseOwnMetrics(call.metrics.Format()));
  std::erase_if(families, [&](const OwnFamily& family) { return !wanted.Matches(family.name); });
  return call.out.Write(SuccessJson(JsonList(families, std::mem_fn(&OwnFamily::ToJson))));
}

}  // namespace millrace::api
