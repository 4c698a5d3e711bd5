#include "formats/exposition/openmetrics_rules.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "base/text_scan.h"
#include "formats/text/line_reader.h"

namespace millrace::formats {
namespace {

// What a sample's name may add to its family's.
std::vector<std::string_view> SuffixesOf(MetricType type) {
  switch (type) {
    case MetricType::kCounter:
      return {"_total", "_created"};
    case MetricType::kSummary:
      return {"", "_count", "_sum", "_created"};
    case MetricType::kHistogram:
      return {"_bucket", "_count", "_sum", "_created"};
    case MetricType::kGaugeHistogram:
      return {"_bucket", "_gcount", "_gsum"};
    case MetricType::kInfo:
      return {"_info"};
    default:
      return {""};
  }
}

absl::Status CheckRule(bool holds, const char* rule) {
  return holds ? absl::OkStatus() : absl::InvalidArgumentError(rule);
}

// NaN if the text is no number.
double NumberIn(std::string_view text) { return FromBits(ParseValue(text).value_or(kStaleMarker)); }

absl::Status SortDistinct(LabelsView labels, std::vector<LabelView>& sorted) {
  sorted.assign(labels.begin(), labels.end());
  std::ranges::sort(sorted, {}, &LabelView::name);
  return CheckRule(std::ranges::adjacent_find(sorted, {}, &LabelView::name) == sorted.end(),
                   "a label name may not be repeated");
}

}  // namespace

absl::Status OpenMetricsRules::Check(const ExpositionComment& comment) {
  using Kind = ExpositionComment::Kind;
  if (comment.kind == Kind::kEof) return CloseHistogram();
  if (comment.family != family_.name) MR_TRY(StartFamily(comment.family));
  MR_TRY(CheckRule(family_.metrics.empty(), "a family's metadata must come before its samples"));
  const unsigned bit = 1U << static_cast<unsigned>(comment.kind);
  MR_TRY(CheckRule((family_.described & bit) == 0, "a family has one TYPE, HELP and UNIT at most"));
  family_.described |= bit;

  if (comment.kind == Kind::kType) {
    family_.type = comment.type;
    for (const std::string_view suffix : SuffixesOf(comment.type)) {
      if (!suffix.empty()) MR_TRY(ReserveName(Cat(family_.name, suffix)));
    }
  } else if (comment.kind == Kind::kUnit && !comment.text.empty()) {
    family_.has_unit = true;
    MR_TRY(CheckRule(family_.name.ends_with(Cat("_", comment.text)),
                     "a family's name must end with its unit"));
  }
  const bool is_unitless =
      family_.type == MetricType::kInfo || family_.type == MetricType::kStateSet;
  return CheckRule(!is_unitless || !family_.has_unit, "an info or a stateset has no unit");
}

absl::Status OpenMetricsRules::Check(const ExpositionSample& sample) {
  const std::string_view name = sample.labels.front().value;
  if (!name.starts_with(family_.name) ||
      std::ranges::count(SuffixesOf(family_.type), name.substr(family_.name.size())) == 0) {
    MR_TRY(StartFamily(name));
  }
  const std::string_view suffix = name.substr(family_.name.size());
  const double value = FromBits(sample.point.value);
  if (sample.has_exemplar) MR_TRY(CheckExemplar(suffix, sample));
  MR_TRY(SortDistinct(sample.labels, sorted_));
  MR_TRY(CheckValue(suffix, sorted_, value));
  MR_TRY(CheckOrder(suffix, sample));
  const bool is_histogram =
      family_.type == MetricType::kHistogram || family_.type == MetricType::kGaugeHistogram;
  return is_histogram ? AddToHistogram(suffix, sorted_, value) : absl::OkStatus();
}

absl::Status OpenMetricsRules::StartFamily(std::string_view name) {
  MR_TRY(CloseHistogram());
  family_ = {};
  family_.name = name;
  return ReserveName(family_.name);
}

absl::Status OpenMetricsRules::ReserveName(std::string name) {
  const auto [entry, is_new] = names_.insert(std::move(name));
  if (is_new) return absl::OkStatus();
  return absl::InvalidArgumentError(Cat("the name ", QuoteStart(*entry),
                                        " belongs to an earlier family, or does not fit its type"));
}

absl::Status OpenMetricsRules::CheckValue(std::string_view suffix, LabelsView labels,
                                          double value) const {
  if (family_.type == MetricType::kInfo) return CheckRule(value == 1, "an info's value must be 1");
  if (family_.type == MetricType::kStateSet) {
    MR_TRY(CheckRule(!LabelValue(labels, family_.name).empty(),
                     "a stateset needs a label with the family's name"));
    return CheckRule(value == 0 || value == 1, "a state must be 0 or 1");
  }
  if (family_.type == MetricType::kSummary && suffix.empty()) {
    const double quantile = NumberIn(LabelValue(labels, "quantile"));
    MR_TRY(CheckRule(quantile >= 0 && quantile <= 1, "the quantile label must be from 0 to 1"));
    return CheckRule(std::isnan(value) || value >= 0, "a quantile may not be negative");
  }
  if (suffix == "_gsum") return CheckRule(!std::isnan(value), "a sum may not be NaN");
  return CheckRule(suffix.empty() || suffix == "_created" || value >= 0,
                   "a total, count, sum or bucket may be neither negative nor NaN");
}

absl::Status OpenMetricsRules::CheckExemplar(std::string_view suffix,
                                             const ExpositionSample& sample) {
  MR_TRY(CheckRule(suffix == "_total" || suffix == "_bucket",
                   "only a counter's total and a histogram's buckets have exemplars"));
  size_t length = 0;
  for (const LabelView& label : sample.exemplar_labels)
    length += CountCharacters(label.name) + CountCharacters(label.value);
  MR_TRY(CheckRule(length <= 128, "an exemplar's labels may have 128 characters at most"));
  return SortDistinct(sample.exemplar_labels, sorted_);
}

absl::Status OpenMetricsRules::CheckOrder(std::string_view suffix, const ExpositionSample& sample) {
  std::string_view part_label;
  if (suffix == "_bucket") part_label = "le";
  if (family_.type == MetricType::kSummary && suffix.empty()) part_label = "quantile";
  if (family_.type == MetricType::kStateSet) part_label = family_.name;
  std::string metric;
  for (const LabelView& label : sorted_) {
    if (label.name != kMetricNameLabel && label.name != part_label && !label.value.empty())
      metric += Cat(label.name, "=", label.value.size(), ":", label.value);
  }
  std::optional<double> time;
  if (!sample.point.time_text.empty()) time = NumberIn(sample.point.time_text);

  const bool is_same_metric = !family_.metrics.empty() && metric == family_.metric;
  if (!is_same_metric || time != family_.time) MR_TRY(CloseHistogram());
  if (is_same_metric) {
    MR_TRY(CheckRule(time.has_value() == family_.time.has_value(),
                     "either all samples of a metric have a time, or none"));
    MR_TRY(CheckRule(time >= family_.time, "a metric's times may not decrease"));
  } else {
    MR_TRY(CheckRule(family_.metrics.insert(metric).second, "a metric's samples must be adjacent"));
  }
  family_.metric = std::move(metric);
  family_.time = time;
  return absl::OkStatus();
}

absl::Status OpenMetricsRules::AddToHistogram(std::string_view suffix, LabelsView labels,
                                              double value) {
  HistogramPoint& point = family_.histogram;
  point.is_empty = false;
  if (suffix == "_count" || suffix == "_gcount") point.count = value;
  if (suffix == "_sum" || suffix == "_gsum") point.sum = value;
  if (suffix != "_bucket") return absl::OkStatus();

  const std::string_view le = LabelValue(labels, "le");
  const double bound = NumberIn(le);
  MR_TRY(CheckRule(std::isfinite(bound) || le == "+Inf" || le == "-Inf",
                   "a bucket's le label must be a number or +Inf"));
  MR_TRY(CheckRule(point.last_bound < bound, "the bounds of buckets must increase"));
  MR_TRY(CheckRule(value >= point.last_bucket, "the values of buckets may not decrease"));
  point.last_bound = bound;
  point.last_bucket = value;
  point.has_negative_bound |= bound < 0;
  return absl::OkStatus();
}

absl::Status OpenMetricsRules::CloseHistogram() {
  const HistogramPoint point = std::exchange(family_.histogram, {});
  if (point.is_empty) return absl::OkStatus();
  MR_TRY(CheckRule(point.last_bound == HUGE_VAL,
                   "the histogram before this line lacks a +Inf bucket"));
  MR_TRY(CheckRule(point.count.value_or(point.last_bucket) == point.last_bucket,
                   "the count of the histogram before this line differs from its +Inf bucket"));
  MR_TRY(CheckRule(point.count.has_value() == point.sum.has_value(),
                   "the histogram before this line needs both a count and a sum, or neither"));
  if (family_.type == MetricType::kHistogram) {
    return CheckRule(!point.has_negative_bound || !point.sum.has_value(),
                     "the histogram before this line has negative buckets, so it may have no sum");
  }
  return CheckRule(point.has_negative_bound || point.sum.value_or(0) >= 0,
                   "the histogram before this line has a negative sum but no negative bucket");
}

}  // namespace millrace::formats
