#include <algorithm>
#include <charconv>
#include <map>
#include <string>
#include <vector>

#include "base/exposition_text.h"
#include "base/text.h"
#include "formats/exposition/exposition_line.h"
#include "formats/text/text_samples.h"
#include "formats/text_formats.h"

namespace millrace::formats {
namespace {

// The series of one name. OpenMetrics wants them adjacent, which label order does not ensure.
struct ExportedMetric {
  std::vector<size_t> series;
  bool could_be_counter = true;
};

using ExportedMetrics = std::map<std::string, ExportedMetric, std::less<>>;

absl::StatusOr<ExportedMetrics> ScanMetrics(const storage::ExportJob& job,
                                            TextSampleIterator& iter) {
  ExportedMetrics metrics;
  for (size_t series = 0; series < job.series.size(); ++series) {
    MR_TRY(iter.Seek(series));
    MR_ASSIGN(storage::SampleBatchView batch, iter.Next());
    if (batch.empty()) continue;
    ExportedMetric& metric = metrics[std::string(LabelValue(iter.labels(), kMetricNameLabel))];
    metric.series.push_back(series);
    while (!batch.empty()) {
      for (const FloatBits value : batch.values) metric.could_be_counter &= FromBits(value) >= 0;
      MR_ASSIGN(batch, iter.Next());
    }
  }
  return metrics;
}

// A name that is not classic is quoted, as Prometheus 3 does.
void FormatSeriesText(std::string_view name, LabelsView labels, std::string& out) {
  const bool is_quoted = !IsClassicMetricName(name);
  out = is_quoted ? "{" : "";
  AppendExpositionText(name, is_quoted, out);
  bool has_brace = is_quoted;
  for (const LabelView& label : labels) {
    if (label.name == kMetricNameLabel) continue;
    out += std::exchange(has_brace, true) ? ',' : '{';
    AppendExpositionText(label.name, !IsClassicLabelName(label.name), out);
    out += '=';
    AppendExpositionText(label.value, true, out);
  }
  out += has_brace ? "} " : " ";
}

const MetricMetadata* MetadataOf(const storage::ExportJob& job, std::string_view family) {
  const auto found = std::ranges::lower_bound(job.metadata, family, {}, &MetricMetadata::family);
  return found != job.metadata.end() && found->family == family ? &*found : nullptr;
}

// Gauges and counters keep their type. The series of a histogram or a summary would have to be
// interleaved by time and complete, so each is a family of unknown type.
std::string DescribeFamily(const storage::ExportJob& job, const ExportedMetrics& metrics,
                           std::string_view name) {
  const std::string_view stem = name.ends_with("_total") ? name.substr(0, name.size() - 6) : "";
  const MetricMetadata* metadata = MetadataOf(job, name);
  if (metadata == nullptr && !stem.empty()) {
    metadata = MetadataOf(job, stem);
    if (metadata != nullptr && metadata->type != MetricType::kCounter) metadata = nullptr;
  }
  if (metadata == nullptr) return "";
  // A counter's family takes the stem, and the name of its start time.
  const bool is_counter = metadata->type == MetricType::kCounter && !stem.empty() &&
                          metrics.find(name)->second.could_be_counter && !metrics.contains(stem) &&
                          !metrics.contains(Cat(stem, "_created"));
  const std::string_view family = is_counter ? stem : name;
  std::string_view type = is_counter ? "counter" : "unknown";
  if (metadata->type == MetricType::kGauge) type = "gauge";

  std::string lines;
  const auto add_line = [&](std::string_view keyword, std::string_view text) {
    lines += Cat("# ", keyword, " ");
    AppendExpositionText(family, !IsClassicMetricName(family), lines);
    lines += ' ';
    AppendExpositionText(text, false, lines);
    lines += '\n';
  };
  add_line("TYPE", type);
  if (!metadata->unit.empty() && family.ends_with("_" + metadata->unit))
    add_line("UNIT", metadata->unit);
  if (!metadata->help.empty()) add_line("HELP", metadata->help);
  return lines;
}

char* PutOpenMetricsPoint(Timestamp time, FloatBits value, char* out) {
  constexpr size_t kMaxSecondsChars = 16;
  static_assert(kMaxValueChars + kMaxSecondsChars + 7 <= TextOutput::kMaxPointChars);
  out = PutValue(value, out);
  *out++ = ' ';
  if (time < 0) *out++ = '-';
  const uint64_t ms = time < 0 ? 0 - static_cast<uint64_t>(time) : time;
  out = std::to_chars(out, out + kMaxSecondsChars, ms / 1000).ptr;
  if (ms % 1000 != 0) {
    *out++ = '.';
    for (const uint64_t place : {100, 10, 1}) *out++ = static_cast<char>('0' + ms / place % 10);
  }
  *out++ = '\n';
  return out;
}

}  // namespace

absl::Status ExportOpenMetrics(const storage::ExportJob& job, ByteSink& out) {
  TextSampleIterator iter(job, "OpenMetrics");
  MR_ASSIGN(const ExportedMetrics metrics, ScanMetrics(job, iter));
  TextOutput output(out);
  std::string series_text;
  for (const auto& [name, metric] : metrics) {
    output.Add(DescribeFamily(job, metrics, name));
    for (const size_t series : metric.series) {
      MR_TRY(iter.Seek(series));
      FormatSeriesText(name, iter.labels(), series_text);
      MR_TRY(output.AddSamples(iter, series_text, PutOpenMetricsPoint));
    }
  }
  output.Add("# EOF\n");
  return output.Flush();
}

}  // namespace millrace::formats
