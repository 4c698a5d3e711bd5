#include "api/query/result_json.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "api/json_text.h"
#include "base/text.h"
#include "promql/parser/go_text.h"

namespace millrace::api {
namespace {

// Writes the start of a point, as in [1700000000," and formats each step's time only once.
class PointOpener {
 public:
  static constexpr size_t kRoom = 32;

  explicit PointOpener(promql::QuerySteps steps)
      : start_(steps.start),
        step_ms_(steps.step_ms),
        steps_(step_ms_ == 0 ? 0 : StepOf(steps.end) + 1) {}

  char* Write(Timestamp time, char* out) {
    if (steps_.empty()) return Format(time, out);
    if (next_ >= steps_.size() || steps_[next_].size == 0 || steps_[next_].time != time) {
      next_ = StepOf(time);
      if (next_ >= steps_.size()) return Format(time, out);
      Step& step = steps_[next_];
      if (step.size == 0 || step.time != time) {
        step.time = time;
        step.size = Format(time, step.text.data()) - step.text.data();
      }
    }
    const Step& step = steps_[next_++];
    std::memcpy(out, step.text.data(), kRoom);
    return out + step.size;
  }

 private:
  struct Step {
    Timestamp time = 0;
    std::array<char, kRoom> text = {};
    uint8_t size = 0;
  };

  static char* Format(Timestamp time, char* out) {
    *out++ = '[';
    out = WriteSeconds(time, out);
    *out++ = ',';
    *out++ = '"';
    return out;
  }
  size_t StepOf(Timestamp time) const {
    return (static_cast<uint64_t>(time) - static_cast<uint64_t>(start_)) / step_ms_;
  }

  const Timestamp start_;
  const uint64_t step_ms_;
  std::vector<Step> steps_;
  size_t next_ = 0;
};

void AppendQuotedValue(std::string_view before, double value, ByteBuffer& out) {
  out.append(before);
  out.push_back('"');
  out.SetEnd(WriteSampleValue(value, out.Room(kJsonNumberRoom)));
  out.push_back('"');
}

void AppendHistogramPoint(Timestamp time, const promql::FloatHistogram& histogram,
                          ByteBuffer& out) {
  using namespace std::string_view_literals;
  // Prometheus's boundary rule, indexed by whether the lower and the upper bound are inclusive.
  constexpr std::array<std::string_view, 4> kRules = {"[2,", "[0,", "[1,", "[3,"};
  out.push_back('[');
  out.SetEnd(WriteSeconds(time, out.Room(kJsonNumberRoom)));
  AppendQuotedValue(R"(,{"count":)", histogram.count, out);
  AppendQuotedValue(R"(,"sum":)", histogram.sum, out);
  bool has_buckets = false;
  for (const promql::BoundedBucket& bucket : promql::AllBuckets(histogram)) {
    if (bucket.count == 0) continue;
    out.append(std::exchange(has_buckets, true) ? ","sv : R"(,"buckets":[)"sv);
    const size_t rule = (bucket.lower_inclusive ? 2 : 0) + (bucket.upper_inclusive ? 1 : 0);
    AppendQuotedValue(kRules[rule], bucket.lower, out);
    AppendQuotedValue(",", bucket.upper, out);
    AppendQuotedValue(",", bucket.count, out);
    out.push_back(']');
  }
  out.append(has_buckets ? "]}]"sv : "}]"sv);
}

absl::Status WriteFloatPoints(const promql::ResultSeries& series, PointOpener& opener,
                              ReplyBody& out) {
  constexpr size_t kPointRoom = PointOpener::kRoom + kJsonNumberRoom + 3;
  for (size_t first = 0; first < series.times.size(); first += kValuesAtOnce) {
    MR_TRY(out.SendIfFull());
    const size_t end = std::min(first + kValuesAtOnce, series.times.size());
    char* at = out.buffer().Room((end - first) * kPointRoom);
    std::array<FormattedValue, kValuesAtOnce> texts;
    FormatSampleValues(std::span(series.values).subspan(first, end - first), texts.data());
    const FormattedValue* text = texts.data();
    for (size_t i = first; i < end; ++i) {
      if (texts[i - first].size != 0) text = &texts[i - first];
      at = opener.Write(series.times[i], at);
      std::memcpy(at, text->bytes.data(), kJsonNumberRoom);  // A fixed size needs no call.
      at += text->size;
      at[0] = '"';
      at[1] = ']';
      at[2] = ',';
      at += 3;
    }
    out.buffer().SetEnd(at - (end == series.times.size() ? 1 : 0));
  }
  return absl::OkStatus();
}

absl::Status WriteSeriesJson(const promql::ResultSeries& series, bool is_matrix,
                             PointOpener& opener, ReplyBody& out) {
  out.Append(R"({"metric":)");
  AppendJsonLabels(series.labels.view(), out.buffer());
  if (!series.times.empty()) {
    out.Append(is_matrix ? R"(,"values":[)" : R"(,"value":)");
    MR_TRY(WriteFloatPoints(series, opener, out));
    if (is_matrix) out.Append("]");
  }
  for (size_t i = 0; i < series.histograms.size(); ++i) {
    MR_TRY(out.SendIfFull());
    const std::string_view opening = is_matrix ? R"(,"histograms":[)" : R"(,"histogram":)";
    out.Append(i == 0 ? opening : ",");
    AppendHistogramPoint(series.histogram_times[i], series.histograms[i], out.buffer());
  }
  out.Append(is_matrix && !series.histograms.empty() ? "]}" : "}");
  return absl::OkStatus();
}

// For scalars, strings and statistics, where Prometheus pads no time and writes no exponent.
std::string PlainPoint(Timestamp time, std::string_view json) {
  return Cat("[", promql::GoPlainFloat(static_cast<double>(time) / kSecondMs), ",", json, "]");
}

std::string PerStepJson(const std::vector<uint64_t>& counts, promql::QuerySteps steps) {
  Timestamp time = steps.start;
  const auto point = [&](uint64_t count) {
    return PlainPoint(std::exchange(time, SaturatingAdd(time, steps.step_ms)), Cat(count));
  };
  return JsonList(counts, point);
}

}  // namespace

absl::Status WriteResultJson(const promql::QueryResult& result,
                             std::span<const promql::ResultSeries> series, promql::QuerySteps steps,
                             ReplyBody& out) {
  if (result.type == promql::ValueType::kString) {
    return out.Write(PlainPoint(steps.start, JsonString(result.text)));
  }
  if (result.type == promql::ValueType::kScalar) {
    return out.Write(
        PlainPoint(steps.start, JsonString(promql::GoPlainFloat(series[0].values[0]))));
  }
  PointOpener opener(steps);
  if (!series.empty()) {
    constexpr size_t kBytesOfPoint = 40;  // A guess, which saves copies as the buffer grows.
    out.buffer().reserve(
        std::min<size_t>(series.size() * series[0].times.size() * kBytesOfPoint, 120 << 10));
  }
  out.Append("[");
  for (const promql::ResultSeries& one : series) {
    if (&one != series.data()) out.Append(",");
    MR_TRY(WriteSeriesJson(one, result.type == promql::ValueType::kMatrix, opener, out));
  }
  return out.Write("]");
}

JsonObject SampleStatsJson(const promql::QueryStats& stats, promql::QuerySteps steps) {
  JsonObject json;
  const auto add = [&](const char* name, uint64_t total, const std::vector<uint64_t>& per_step) {
    if (!per_step.empty()) json.Json(Cat(name, "PerStep"), PerStepJson(per_step, steps));
    json.Number(name, total);
  };
  add("totalQueryableSamples", stats.total_queryable_samples,
      stats.total_queryable_samples_per_step);
  add("samplesRead", stats.samples_read, stats.samples_read_per_step);
  return json.Number("peakSamples", stats.peak_samples);
}

}  // namespace millrace::api
