#include "formats/exposition/federation_formats.h"

#include <limits>

#include <absl/strings/ascii.h>
#include <protozero/pbf_writer.hpp>

#include "base/exposition_text.h"
#include "base/text.h"
#include "base/text_scan.h"
#include "http/net/message.h"
#include "promql/histogram/float_histogram.h"
#include "promql/parser/go_text.h"

namespace millrace::formats {
namespace {

using ExposedLabels = std::vector<std::pair<std::string, std::string_view>>;

std::string WithUnderscores(std::string_view name, bool is_metric) {
  std::string classic;
  for (; !name.empty(); name.remove_prefix(FirstRune(name).size)) {
    const char lead = name[0];
    const bool fits = absl::ascii_isalpha(lead) || (lead == ':' && is_metric) ||
                      (absl::ascii_isdigit(lead) && !classic.empty());
    classic += fits ? lead : '_';
  }
  return classic;
}

// An empty instance label keeps the scraper from adding its own.
ExposedLabels LabelsToExpose(const FederatedSample& sample, bool utf8_names) {
  ExposedLabels exposed;
  for (const auto& [name, value] : sample.labels.view()) {
    if (name == kMetricNameLabel) continue;
    exposed.emplace_back(utf8_names ? std::string(name) : WithUnderscores(name, false), value);
  }
  if (LabelValue(sample.labels.view(), "instance").empty()) exposed.emplace_back("instance", "");
  return exposed;
}

// For each custom bound, the count up to it.
std::vector<std::pair<double, double>> CumulativeBuckets(const promql::FloatHistogram& histogram) {
  std::vector<std::pair<double, double>> buckets;
  auto next = histogram.positive.begin();
  double count = 0;
  for (const double bound : histogram.custom_bounds) {
    if (next != histogram.positive.end() && next->index == std::ssize(buckets))
      count += next++->count;
    buckets.emplace_back(bound, count);
  }
  return buckets;
}

std::string ExpositionName(const std::string& name, bool is_metric) {
  return WithUnderscores(name, is_metric) == name ? name : ExpositionQuote(name);
}

void AppendExposedLine(const std::string& metric, const ExposedLabels& labels, double value,
                       Timestamp time, std::string& out) {
  const std::string name = ExpositionName(metric, true);
  out += name.starts_with('"') ? Cat("{", name, ",") : name + '{';
  for (const auto& [label, text] : labels) {
    out += Cat(ExpositionName(label, false), "=", ExpositionQuote(text), ",");
  }
  out.back() = '}';
  out += Cat(" ", value == 0 ? "0" : promql::GoGeneralFloat(value), " ", time, "\n");
}

std::string FamilyAsText(const std::string& name, std::span<const FederatedSample> family,
                         bool utf8_names) {
  std::string lines;
  for (const FederatedSample& sample : family) {
    ExposedLabels labels = LabelsToExpose(sample, utf8_names);
    if (!sample.histogram) {
      AppendExposedLine(name, labels, FromBits(sample.value), sample.time, lines);
    } else if (sample.histogram->schema == kCustomBucketsSchema) {
      const promql::FloatHistogram histogram = promql::ToFloatHistogram(*sample.histogram);
      auto buckets = CumulativeBuckets(histogram);
      buckets.emplace_back(std::numeric_limits<double>::infinity(), histogram.count);
      for (const auto& [bound, count] : buckets) {
        const std::string le = promql::GoGeneralFloat(bound);
        labels.emplace_back("le", le);
        AppendExposedLine(name + "_bucket", labels, count, sample.time, lines);
        labels.pop_back();
      }
      AppendExposedLine(name + "_sum", labels, histogram.sum, sample.time, lines);
      AppendExposedLine(name + "_count", labels, histogram.count, sample.time, lines);
    }
  }
  if (lines.empty()) return lines;
  return Cat("# TYPE ", ExpositionName(name, true),
             family[0].histogram ? " histogram\n" : " untyped\n", lines);
}

// The field numbers below are those of io.prometheus.client.MetricFamily.

void PutExposedSide(const Buckets& side, bool is_float, uint32_t spans_field, uint32_t counts_field,
                    protozero::pbf_writer& out) {
  for (const BucketSpan& span : side.spans) {
    protozero::pbf_writer message(out, spans_field);
    message.add_sint32(1, span.offset);
    message.add_uint32(2, span.length);
  }
  for (const HistogramCount count : side.counts) {
    out.add_double(counts_field, is_float ? FromBits(count) : static_cast<double>(count));
  }
}

void PutExposedHistogram(const Histogram& stored, protozero::pbf_writer out) {
  const promql::FloatHistogram histogram = promql::ToFloatHistogram(stored);
  out.add_double(4, histogram.count);
  out.add_double(2, histogram.sum);
  if (histogram.has_custom_buckets()) {
    for (const auto& [bound, count] : CumulativeBuckets(histogram)) {
      protozero::pbf_writer bucket(out, 3);
      bucket.add_double(4, count);
      bucket.add_double(2, bound);
    }
    return;
  }
  out.add_sint32(5, histogram.schema);
  out.add_double(6, histogram.zero_threshold);
  out.add_double(8, histogram.zero_count);
  PutExposedSide(stored.negative, stored.is_float, 9, 11, out);
  // An empty span marks a histogram without buckets as native.
  const bool has_spans = !stored.positive.spans.empty();
  PutExposedSide(has_spans ? stored.positive : Buckets{{{}}, {}}, stored.is_float, 12, 14, out);
}

std::string FamilyAsProtobuf(const std::string& name, std::span<const FederatedSample> family,
                             bool utf8_names) {
  enum { kUntyped = 3, kHistogram = 4, kGaugeHistogram = 5 };
  std::string message;
  protozero::pbf_writer out(message);
  out.add_string(1, name);
  const bool is_gauge = family[0].type() == MetricType::kGaugeHistogram;
  out.add_enum(3, !family[0].histogram ? kUntyped : is_gauge ? kGaugeHistogram : kHistogram);
  for (const FederatedSample& sample : family) {
    protozero::pbf_writer metric(out, 4);
    for (const auto& [label, value] : LabelsToExpose(sample, utf8_names)) {
      protozero::pbf_writer pair(metric, 1);
      pair.add_string(1, label);
      pair.add_string(2, value.data(), value.size());
    }
    if (sample.histogram) {
      PutExposedHistogram(*sample.histogram, {metric, 7});
    } else {
      protozero::pbf_writer(metric, 5).add_fixed64(1, sample.value);
    }
    metric.add_int64(6, sample.time);
  }
  std::string framed;
  protozero::add_varint_to_buffer(&framed, message.size());
  return framed + message;
}

}  // namespace

std::string FederationFormat::ContentType() const {
  return Cat(protobuf ? "application/vnd.google.protobuf; "
                        "proto=io.prometheus.client.MetricFamily; encoding=delimited"
                      : "text/plain; version=0.0.4; charset=utf-8",
             "; escaping=", utf8_names ? "allow-utf-8" : "underscores");
}

std::string FederationFormat::Encode(std::span<const FederatedSample> family) const {
  const std::string_view stored = family[0].name();
  const std::string name = utf8_names ? std::string(stored) : WithUnderscores(stored, true);
  return (protobuf ? FamilyAsProtobuf : FamilyAsText)(name, family, utf8_names);
}

FederationFormat NegotiateFederation(std::string_view accept) {
  FederationFormat format;
  double best = 0;
  while (!accept.empty()) {
    const std::string_view offer = TakeUntil(accept, ',');
    // A scraper names its escaping only beside the newer formats, but means it for all.
    format.utf8_names =
        format.utf8_names || http::MediaTypeParameter(offer, "escaping") == "allow-utf-8";
    const bool protobuf = http::MediaType(offer) == "application/vnd.google.protobuf" &&
                          http::MediaTypeParameter(offer, "encoding") == "delimited";
    const double weight = promql::GoParseFloat(http::MediaTypeParameter(offer, "q")).value_or(1);
    if ((protobuf || http::MediaType(offer) == "text/plain") && weight > best) {
      best = weight;
      format.protobuf = protobuf;
    }
  }
  return format;
}

}  // namespace millrace::formats
