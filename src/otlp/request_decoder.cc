#include "otlp/request_decoder.h"

#include <algorithm>

#include "otlp/names.h"
#include "otlp/shared_deltas.h"

namespace millrace::otlp {
namespace {

MetricType MetricTypeOf(const MetricHeader& metric) {
  if (metric.kind == MetricKind::kSummary) return MetricType::kSummary;
  if (metric.kind == MetricKind::kHistogram || metric.kind == MetricKind::kExponentialHistogram)
    return MetricType::kHistogram;
  return metric.is_counter() ? MetricType::kCounter : MetricType::kGauge;
}

// Reads the fields beside the points of a Gauge, a Sum and the like.
absl::Status ReadAggregation(std::string_view data, MetricHeader& metric) {
  const bool has_temporality =
      metric.kind != MetricKind::kGauge && metric.kind != MetricKind::kSummary;
  if (!has_temporality) metric.temporality = Temporality::kCumulative;
  FieldReader fields(data);
  while (fields.Next()) {
    if (fields.tag() == VarintTag(2) && has_temporality)
      metric.temporality = static_cast<Temporality>(fields.number() <= 2 ? fields.number() : 0);
    if (fields.tag() == VarintTag(3)) metric.is_monotonic = fields.number() != 0;
  }
  return CheckRead(fields, "Metric");
}

}  // namespace

RequestDecoder::RequestDecoder(const remote::WriteLimits& limits, int64_t lookback_ms)
    : target_info_step_ms_(std::max<int64_t>(lookback_ms / 2, 1)),
      points_(batch_, table_, limits) {}

bool RequestDecoder::IsMetadataDue(const Fingerprint& metric) {
  return described_.insert(metric.low ^ described_salt_).second;
}

void RequestDecoder::AddMetadata(const MetricHeader& metric) {
  absl::StatusOr<std::string> family = TranslateMetricName(metric, settings_->settings);
  if (!family.ok() || !IsValidUtf8(*family)) return;  // Its series are rejected.
  if (!IsValidUtf8(metric.description)) {
    return batch_.rejections.Add(storage::RejectionCause::kMalformed, [&] {
      return Cat("the description of ", Quote(family->substr(0, 128)), " has invalid UTF-8");
    });
  }
  batch_.metadata.push_back({metadata_texts_.Keep(*std::move(family)), MetricTypeOf(metric),
                             metric.description, metadata_texts_.Keep(TranslateUnit(metric.unit))});
}

absl::Status RequestDecoder::DecodeMetric(std::string_view message, const Fingerprint& context) {
  MetricHeader metric;
  std::string_view data;
  FieldReader fields(message);
  while (fields.Next()) {
    switch (fields.tag()) {
      case BytesTag(1):
        metric.name = fields.bytes();
        break;
      case BytesTag(2):
        metric.description = fields.bytes();
        break;
      case BytesTag(3):
        metric.unit = fields.bytes();
        break;
      case BytesTag(5):
      case BytesTag(7):
      case BytesTag(9):
      case BytesTag(10):
      case BytesTag(11):
        // The points of the first would be acknowledged and not stored.
        if (!data.empty()) return absl::InvalidArgumentError("a metric has two lists of points");
        metric.kind = static_cast<MetricKind>(fields.tag() >> 3);
        data = fields.bytes();
        break;
      default:
        break;
    }
  }
  MR_TRY(CheckRead(fields, "Metric"));
  if (data.empty()) return absl::OkStatus();
  MR_TRY(ReadAggregation(data, metric));

  keyed_.clear();
  for (const std::string_view text : {metric.name, metric.description, metric.unit})
    PutString(keyed_, text);
  Store(Store(Store(keyed_.Extend(3), metric.kind), metric.temporality), metric.is_monotonic);
  if (metric.is_delta()) PutString(keyed_, table_.scopes.back().scope);  // It names the stream.
  const Fingerprint key = FingerprintOf(keyed_.view(), kMetricKey);
  table_.metrics.push_back({metric, static_cast<uint32_t>(table_.scopes.size() - 1)});
  const size_t series_before = batch_.keys.size();
  const size_t rows_before = batch_.rows.size();
  MR_TRY(points_.Decode(data, context, key, settings_->settings));
  // The row limit then bounds the table too.
  if (batch_.keys.size() == series_before) table_.metrics.resize(table_.metrics.size() - 1);
  if (batch_.rows.size() > rows_before && IsMetadataDue(key)) AddMetadata(metric);
  return absl::OkStatus();
}

absl::Status RequestDecoder::DecodeScope(std::string_view message, std::string_view resource,
                                         const Fingerprint& resource_key) {
  SeriesTable::Scope scope = {.resource = resource};
  Fingerprint context = resource_key;
  for (FieldReader fields(message); fields.Next();) {
    if (fields.tag() == BytesTag(1)) scope.scope = fields.bytes();
    if (fields.tag() == BytesTag(3)) scope.schema_url = fields.bytes();
  }
  if (settings_->settings.promote_scope_metadata) {
    keyed_.clear();
    PutFixed(keyed_, resource_key);
    PutString(keyed_, scope.scope);
    PutString(keyed_, scope.schema_url);
    context = FingerprintOf(keyed_.view(), kScopeKey);
  }
  table_.scopes.push_back(scope);
  const size_t metrics_before = table_.metrics.size();
  FieldReader fields(message);
  while (fields.Next()) {
    if (fields.tag() == BytesTag(2)) MR_TRY(DecodeMetric(fields.bytes(), context));
  }
  if (table_.metrics.size() == metrics_before) table_.scopes.pop_back();
  return CheckRead(fields, "ScopeMetrics");
}

// A sample every half lookback from the resource's first point, and one at its last, so that a join
// finds it at the time of any point. One stray time must not make millions of them: where there
// would be more than points, the steps without a point are left out.
absl::Status RequestDecoder::AddTargetInfo(std::string_view resource,
                                           const Fingerprint& resource_key, size_t first_row) {
  constexpr int64_t kStepsAlwaysFilled = 100;
  storage::SampleRows& rows = batch_.rows;
  const size_t end_row = rows.size();
  if (first_row == end_row) return absl::OkStatus();
  MR_ASSIGN(const bool is_wanted, table_.HasTargetInfo(resource));
  if (!is_wanted) return absl::OkStatus();

  const auto series = static_cast<uint32_t>(batch_.keys.size());
  const Fingerprint key = FingerprintOf(
      {reinterpret_cast<const char*>(&resource_key), sizeof(resource_key)}, kTargetInfoKey);
  batch_.keys.push_back(key);
  table_.series.push_back({.metric = static_cast<uint32_t>(table_.metrics.size() - 1),
                           .part = SeriesPart::kTargetInfo});
  TimeRange span = TimeRange::Empty();
  for (size_t row = first_row; row < end_row; ++row)
    span.Extend({rows.times[row], rows.times[row]});
  const int64_t step_ms = target_info_step_ms_;
  const int64_t steps = (span.max - span.min + step_ms - 1) / step_ms;
  const auto add = [&](Timestamp time) { rows.AddFloat(series, time, ToBits(1)); };
  if (steps <= std::max(kStepsAlwaysFilled, static_cast<int64_t>(end_row - first_row))) {
    for (int64_t step = 0; step < steps; ++step) add(span.min + step * step_ms);
  } else {
    absl::flat_hash_set<Timestamp> added = {span.max};
    for (size_t row = first_row; row < end_row; ++row) {
      const Timestamp time = rows.times[row] - (rows.times[row] - span.min) % step_ms;
      if (added.insert(time).second) add(time);
    }
  }
  add(span.max);
  if (IsMetadataDue({}))
    batch_.metadata.push_back({kTargetInfoName, MetricType::kGauge, "Target metadata", ""});
  return points_.CheckRoomFor(0);
}

absl::Status RequestDecoder::DecodeResource(std::string_view message) {
  std::string_view resource;
  FieldReader fields(message);
  while (fields.Next()) {
    if (fields.tag() == BytesTag(1)) resource = fields.bytes();
  }
  MR_TRY(CheckRead(fields, "ResourceMetrics"));
  keyed_.clear();
  PutFixed(keyed_, settings_->number);
  keyed_.append(resource);
  const Fingerprint key = FingerprintOf(keyed_.view(), kResourceKey);
  const size_t first_metric = table_.metrics.size();
  const size_t first_row = batch_.rows.size();
  for (fields = FieldReader(message); fields.Next();) {
    if (fields.tag() == BytesTag(2)) MR_TRY(DecodeScope(fields.bytes(), resource, key));
  }
  AddUpSharedDeltas(table_, first_metric, first_row, batch_);
  return AddTargetInfo(resource, key, first_row);
}

absl::StatusOr<storage::WriteBatch*> RequestDecoder::Decode(
    std::string_view request, const CurrentSettings::Version& settings, std::string_view tenant) {
  settings_ = &settings;
  described_salt_ = FingerprintOf(tenant, static_cast<uint32_t>(settings.number)).low;
  batch_.Clear();
  batch_.labels = &table_;
  table_.Reset(settings.settings);
  metadata_texts_.Clear();
  FieldReader fields(request);
  while (fields.Next()) {
    if (fields.tag() == BytesTag(1)) MR_TRY(DecodeResource(fields.bytes()));
  }
  MR_TRY(CheckRead(fields, "request"));
  return &batch_;
}

size_t RequestDecoder::CountMissingPoints() const {
  std::vector<bool> has_row(table_.series.size());
  for (const uint32_t series : batch_.rows.series) has_row[series] = true;
  size_t missing = 0;
  const char* counted = nullptr;
  for (size_t i = 0; i < has_row.size(); ++i) {
    const SeriesTable::Series& series = table_.series[i];
    if (has_row[i] || series.part == SeriesPart::kTargetInfo) continue;
    missing += std::exchange(counted, series.attributes.data()) != series.attributes.data();
  }
  return missing;
}

size_t RequestDecoder::capacity_bytes() const {
  return batch_.rows.capacity_bytes() + batch_.keys.capacity() * sizeof(Fingerprint) +
         batch_.metadata.capacity() * sizeof(MetadataView) + metadata_texts_.bytes() +
         table_.capacity_bytes() + points_.capacity_bytes() + keyed_.capacity() +
         described_.capacity() * sizeof(uint64_t);
}

}  // namespace millrace::otlp
