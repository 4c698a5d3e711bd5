#include "otlp/point_decoder.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include <absl/strings/escaping.h>

#include "base/text_scan.h"

namespace millrace::otlp {
namespace {

constexpr size_t kKeyPrefixBytes = 2 * sizeof(Fingerprint);
constexpr FloatBits kInfinityBits = ToBits(std::numeric_limits<double>::infinity());
// It would spoil the totals after it.
constexpr std::string_view kSumNotFinite = "the sum of a delta must be a finite number";

struct PointTags {
  uint32_t flags;
  uint32_t exemplars;
};

constexpr PointTags TagsOf(MetricKind kind) {
  if (kind == MetricKind::kHistogram) return {VarintTag(10), BytesTag(8)};
  if (kind == MetricKind::kExponentialHistogram) return {VarintTag(10), BytesTag(11)};
  return {VarintTag(8), BytesTag(5)};
}

double IntegerValue(uint64_t wire) { return static_cast<double>(static_cast<int64_t>(wire)); }
int32_t Sint32Value(uint64_t wire) {
  return static_cast<int32_t>(UnZigZag(static_cast<uint32_t>(wire)));
}

// Keeps the memory.
void ClearHistogram(Histogram& histogram) {
  static const Histogram blank;
  histogram = blank;
}

// OTLP numbers a bucket by its lower bound, and Prometheus by its upper one.
absl::Status ReadExponentialBuckets(std::string_view message, Buckets& side) {
  int64_t offset = 0;
  FieldReader fields(message);
  while (fields.Next()) {
    if (fields.tag() == VarintTag(1)) offset = Sint32Value(fields.number());
    if (fields.tag() >> 3 == 2)
      fields.ForEachNumber<remote::kWireVarint>([&](uint64_t n) { side.counts.push_back(n); });
  }
  side.spans.clear();
  // At the largest offset the span ends out of range, which NormalizeHistogram() reports.
  const auto first = static_cast<int32_t>(std::min<int64_t>(offset + 1, INT32_MAX));
  if (!side.counts.empty())
    side.spans.push_back({first, static_cast<uint32_t>(side.counts.size())});
  return CheckRead(fields, "Buckets");
}

size_t CharactersOf(LabelsView labels) {
  size_t count = 0;
  for (const auto& [name, value] : labels) count += CountCharacters(name) + CountCharacters(value);
  return count;
}

struct SentExemplar {
  uint64_t time_ns = 0;
  std::optional<double> value;
};

// Other attributes than the two ids are left out if all would pass OpenMetrics's limit.
absl::StatusOr<SentExemplar> ReadExemplar(std::string_view message, TextStore& texts,
                                          std::vector<LabelView>& labels) {
  constexpr size_t kMaxCharacters = 128;
  SentExemplar exemplar;
  LabelView ids[] = {{"span_id", ""}, {"trace_id", ""}};
  FieldReader fields(message);
  while (fields.Next()) {
    if (fields.tag() == Fixed64Tag(2)) exemplar.time_ns = fields.number();
    if (fields.tag() == Fixed64Tag(3)) exemplar.value = FromBits(fields.number());
    if (fields.tag() == Fixed64Tag(6)) exemplar.value = IntegerValue(fields.number());
    if (fields.tag() == BytesTag(4)) ids[0].value = fields.bytes();
    if (fields.tag() == BytesTag(5)) ids[1].value = fields.bytes();
  }
  const absl::Status read = ReadAttributes(message, BytesTag(7), texts, labels);
  if (absl::IsInvalidArgument(read)) return read;
  const auto attributes = static_cast<ptrdiff_t>(labels.size());
  for (const auto& [name, id] : ids) {
    if (id.find_first_not_of('\0') != id.npos)
      labels.push_back({name, texts.Keep(absl::BytesToHexString(ToAbsl(id)))});
  }
  if (!read.ok() || CharactersOf(labels) > kMaxCharacters)
    labels.erase(labels.begin(), labels.begin() + attributes);
  return exemplar;
}

}  // namespace

PointDecoder::PointDecoder(storage::WriteBatch& batch, SeriesTable& table,
                           const remote::WriteLimits& limits)
    : batch_(batch),
      table_(table),
      label_limits_(limits.labels),
      max_rows_(std::max<size_t>(limits.effective_bytes() / 16, 1 << 16)) {}

size_t PointDecoder::capacity_bytes() const {
  return keyed_.capacity() +
         sizeof(uint64_t) *
             (counts_.capacity() + bounds_.capacity() + histogram_.positive.counts.capacity() +
              histogram_.negative.counts.capacity() + histogram_.custom_bounds.capacity());
}

absl::Status PointDecoder::TooManyRows() const {
  return absl::OutOfRangeError(
      Cat("the request is over the limit of ", max_rows_, " samples (--write.max-request-bytes)"));
}

template <MetricKind kKind, typename ReadOther>
[[gnu::always_inline]] inline absl::Status PointDecoder::ReadPoint(std::string_view message,
                                                                   Point& point,
                                                                   ReadOther read_other) {
  constexpr uint64_t kNoRecordedValue = 1;
  const char* first = nullptr;
  const char* end = nullptr;
  FieldReader fields(message);
  for (const char* field = message.data(); fields.Next(); field = fields.rest().data()) {
    if (fields.tag() == AttributesTag(kKind)) {
      if (first == nullptr) first = field;
      end = fields.rest().data();
    } else if (fields.tag() == Fixed64Tag(2)) {
      point.start_ns = fields.number();
    } else if (fields.tag() == Fixed64Tag(3)) {
      point.time_ns = fields.number();
    } else if (fields.tag() == TagsOf(kKind).flags) {
      point.has_no_value = (fields.number() & kNoRecordedValue) != 0;
    } else if (fields.tag() == TagsOf(kKind).exemplars) {
      point.has_exemplars = true;
    } else {
      read_other(fields);
    }
  }
  if (point.has_no_value) point.has_exemplars = false;
  point.message = message;
  point.attributes = first == nullptr ? message.substr(0, 0) : std::string_view(first, end);
  return CheckRead(fields, "data point");
}

inline Fingerprint PointDecoder::KeyOf(const Point& point) {
  keyed_.resize(kKeyPrefixBytes);
  keyed_.append(point.attributes);
  return FingerprintOf(keyed_.view(), kPointKey);
}

inline uint32_t PointDecoder::AddSeries(const Point& point, const Fingerprint& key, SeriesPart part,
                                        FloatBits bound) {
  batch_.keys.push_back(key);
  table_.series.push_back(
      {point.attributes, bound, static_cast<uint32_t>(table_.metrics.size() - 1), part});
  return static_cast<uint32_t>(batch_.keys.size() - 1);
}

void PointDecoder::AddPart(const Point& point, const Fingerprint& key, SeriesPart part,
                           double value, FloatBits bound) {
  const uint64_t keyed[] = {key.low, key.high, bound, static_cast<uint64_t>(part)};
  const uint32_t series = AddSeries(
      point, FingerprintOf({reinterpret_cast<const char*>(keyed), sizeof(keyed)}, kPartKey), part,
      bound);
  batch_.rows.AddFloat(series, point.time(), point.has_no_value ? kStaleMarker : ToBits(value),
                       point.start());
}

void PointDecoder::RejectFor(uint32_t series, std::string_view cause) {
  batch_.rejections.Add(storage::RejectionCause::kMalformed,
                        [&] { return Cat(storage::DescribeSeries(table_, series), ": ", cause); });
}

// The point keeps a series without a row, by which it is counted.
absl::Status PointDecoder::Reject(const Point& point, std::string_view cause) {
  RejectFor(AddSeries(point, KeyOf(point), SeriesPart::kWhole, 0), cause);
  return absl::OkStatus();
}

inline bool PointDecoder::Admit(Point& point) {
  if (point.time_ns == 0) [[unlikely]] {
    Reject(point, "the point has no time (time_unix_nano)").IgnoreError();
    return false;
  }
  if (metric_.temporality == Temporality::kUnspecified) [[unlikely]] {
    Reject(point, "the aggregation temporality is neither delta nor cumulative").IgnoreError();
    return false;
  }
  if (!metric_.is_delta()) return true;
  if (point.start() == point.time() && point.time_ns < UINT64_MAX - 1'000'000) {
    // It lies within one millisecond, and would replace the delta that ended at its start.
    point.time_ns += 1'000'000;
    point.start_ns = 0;
  }
  return !point.has_no_value;  // That adds nothing to the total.
}

absl::Status PointDecoder::AddExemplars(const Point& point, uint32_t tag,
                                        absl::FunctionRef<uint32_t(double)> series_for) {
  TextStore texts;
  for (FieldReader fields(point.message); fields.Next();) {
    if (fields.tag() != tag) continue;
    MR_TRY(CheckRoomFor(1));
    MR_ASSIGN(const SentExemplar exemplar, ReadExemplar(fields.bytes(), texts, exemplar_labels_));
    const uint32_t series = series_for(exemplar.value.value_or(0));
    const absl::Status valid = exemplar.value ? Canonicalize(exemplar_labels_, label_limits_)
                                              : absl::InvalidArgumentError("it has no value");
    const auto time = static_cast<Timestamp>(exemplar.time_ns / 1'000'000);
    if (valid.ok()) {
      batch_.rows.AddExemplar(series, time != 0 ? time : point.time(), ToBits(*exemplar.value),
                              exemplar_labels_);
    } else {
      RejectFor(series, Cat("an exemplar is left out: ", valid.message()));
    }
    texts.Clear();
  }
  return absl::OkStatus();
}

inline absl::Status PointDecoder::DecodeNumber(std::string_view message) {
  Point point;
  FloatBits value = 0;
  bool has_value = false;
  MR_TRY(ReadPoint<MetricKind::kSum>(message, point, [&](const FieldReader& field) {
    if (field.tag() != Fixed64Tag(4) && field.tag() != Fixed64Tag(6)) return;
    value = field.tag() == Fixed64Tag(4) ? field.number() : ToBits(IntegerValue(field.number()));
    has_value = true;
  }));
  if (!Admit(point)) return absl::OkStatus();
  if (!has_value && !point.has_no_value) return Reject(point, "the point has no value");
  if (metric_.is_delta()) {
    // Either would spoil the totals after it.
    if (!std::isfinite(FromBits(value))) return Reject(point, "a delta must be a finite number");
    if (metric_.is_monotonic && FromBits(value) < 0)
      return Reject(point, "a delta of a monotonic sum cannot be negative");
  }
  const uint32_t series = AddSeries(point, KeyOf(point), SeriesPart::kWhole, 0);
  batch_.rows.AddFloat(series, point.time(), point.has_no_value ? kStaleMarker : value,
                       point.start());
  if (!point.has_exemplars || metric_.kind != MetricKind::kSum) return absl::OkStatus();
  return AddExemplars(point, TagsOf(MetricKind::kSum).exemplars, [=](double) { return series; });
}

absl::Status PointDecoder::AddNativeHistogram(const Point& point, uint32_t exemplar_tag) {
  if (point.has_no_value) {
    ClearHistogram(histogram_);
    histogram_.sum = kStaleMarker;
  }
  if (const absl::Status valid = NormalizeHistogram(histogram_); !valid.ok())
    return Reject(point, std::string(valid.message()));
  const uint32_t series = AddSeries(point, KeyOf(point), SeriesPart::kWhole, 0);
  batch_.rows.AddHistogram(series, point.time(), histogram_, point.start());
  if (!point.has_exemplars) return absl::OkStatus();
  return AddExemplars(point, exemplar_tag, [=](double) { return series; });
}

absl::Status PointDecoder::AddClassicHistogram(const Point& point, uint64_t count,
                                               std::optional<double> sum) {
  MR_TRY(CheckRoomFor(bounds_.size() + 3));
  const Fingerprint key = KeyOf(point);
  if (sum) AddPart(point, key, SeriesPart::kSum, *sum);
  AddPart(point, key, SeriesPart::kCount, static_cast<double>(count));
  const size_t first_bucket = batch_.keys.size();
  uint64_t below = 0;
  for (size_t i = 0; i < bounds_.size(); ++i) {
    below += counts_[i];
    AddPart(point, key, SeriesPart::kBucket, static_cast<double>(below), bounds_[i]);
  }
  AddPart(point, key, SeriesPart::kBucket, static_cast<double>(count), kInfinityBits);
  if (!point.has_exemplars) return absl::OkStatus();
  return AddExemplars(point, TagsOf(MetricKind::kHistogram).exemplars, [&](double value) {
    const auto bucket = std::ranges::lower_bound(bounds_, value, {}, FromBits);
    return static_cast<uint32_t>(first_bucket + (bucket - bounds_.begin()));
  });
}

absl::Status PointDecoder::DecodeHistogram(std::string_view message, bool as_native) {
  Point point;
  uint64_t count = 0;
  std::optional<double> sum;
  counts_.clear();
  bounds_.clear();
  MR_TRY(ReadPoint<MetricKind::kHistogram>(message, point, [&](FieldReader& field) {
    if (field.tag() == Fixed64Tag(4)) count = field.number();
    if (field.tag() == Fixed64Tag(5)) sum = FromBits(field.number());
    if (const uint32_t number = field.tag() >> 3; number == 6 || number == 7) {
      std::vector<uint64_t>& list = number == 6 ? counts_ : bounds_;
      field.ForEachNumber<remote::kWireFixed64>([&](uint64_t item) { list.push_back(item); });
    }
  }));
  if (!Admit(point)) return absl::OkStatus();
  if (metric_.is_delta() && !std::isfinite(sum.value_or(0))) return Reject(point, kSumNotFinite);
  if (counts_.empty()) {
    bounds_.clear();
    counts_.push_back(count);
  }
  if (counts_.size() != bounds_.size() + 1) {
    return Reject(point, Cat(bounds_.size(), " explicit bounds need ", bounds_.size() + 1,
                             " bucket counts, but there are ", counts_.size()));
  }
  const auto is_out_of_order = [](double a, double b) { return !(a < b); };
  if (std::ranges::adjacent_find(bounds_, is_out_of_order, FromBits) != bounds_.end())
    return Reject(point, "the explicit bounds do not rise");
  if (!as_native) return AddClassicHistogram(point, count, sum);
  ClearHistogram(histogram_);
  histogram_.schema = kCustomBucketsSchema;
  histogram_.count = count;
  histogram_.sum = ToBits(sum.value_or(0));
  histogram_.custom_bounds = bounds_;
  histogram_.positive.spans.push_back({0, static_cast<uint32_t>(counts_.size())});
  histogram_.positive.counts = counts_;
  return AddNativeHistogram(point, TagsOf(MetricKind::kHistogram).exemplars);
}

absl::Status PointDecoder::DecodeExponentialHistogram(std::string_view message) {
  constexpr double kZeroThreshold = 1e-128;  // Prometheus sets this, whatever was sent.
  constexpr MetricKind kKind = MetricKind::kExponentialHistogram;
  Point point;
  absl::Status sides;
  ClearHistogram(histogram_);
  histogram_.zero_threshold = ToBits(kZeroThreshold);
  MR_TRY(ReadPoint<kKind>(message, point, [&](const FieldReader& field) {
    if (field.tag() == Fixed64Tag(4)) histogram_.count = field.number();
    if (field.tag() == Fixed64Tag(5)) histogram_.sum = field.number();
    if (field.tag() == VarintTag(6)) histogram_.schema = Sint32Value(field.number());
    if (field.tag() == Fixed64Tag(7)) histogram_.zero_count = field.number();
    if (field.tag() == BytesTag(8) || field.tag() == BytesTag(9)) {
      sides.Update(ReadExponentialBuckets(
          field.bytes(), field.tag() == BytesTag(8) ? histogram_.positive : histogram_.negative));
    }
  }));
  MR_TRY(sides);
  if (!Admit(point)) return absl::OkStatus();
  if (metric_.is_delta() && !std::isfinite(FromBits(histogram_.sum)))
    return Reject(point, kSumNotFinite);
  if (histogram_.schema < kMinSchema)
    return Reject(point, Cat("scale ", histogram_.schema, " is below the lowest, ", kMinSchema));
  return AddNativeHistogram(point, TagsOf(kKind).exemplars);
}

absl::Status PointDecoder::DecodeSummary(std::string_view message) {
  Point point;
  uint64_t count = 0;
  double sum = 0;
  MR_TRY(ReadPoint<MetricKind::kSummary>(message, point, [&](const FieldReader& field) {
    if (field.tag() == Fixed64Tag(4)) count = field.number();
    if (field.tag() == Fixed64Tag(5)) sum = FromBits(field.number());
  }));
  if (!Admit(point)) return absl::OkStatus();
  const Fingerprint key = KeyOf(point);
  AddPart(point, key, SeriesPart::kSum, sum);
  AddPart(point, key, SeriesPart::kCount, static_cast<double>(count));
  for (FieldReader fields(message); fields.Next();) {
    if (fields.tag() != BytesTag(6)) continue;
    FloatBits quantile = 0;
    double value = 0;
    FieldReader pair(fields.bytes());
    while (pair.Next()) {
      if (pair.tag() == Fixed64Tag(1)) quantile = pair.number();
      if (pair.tag() == Fixed64Tag(2)) value = FromBits(pair.number());
    }
    MR_TRY(CheckRead(pair, "ValueAtQuantile"));
    MR_TRY(CheckRoomFor(1));
    AddPart(point, key, SeriesPart::kQuantile, value, quantile);
  }
  return absl::OkStatus();
}

absl::Status PointDecoder::Decode(std::string_view data, const Fingerprint& context,
                                  const Fingerprint& metric, const Settings& settings) {
  metric_ = table_.metrics.back().header;
  keyed_.resize(kKeyPrefixBytes);
  Store(Store(keyed_.data(), context), metric);
  for (FieldReader fields(data); fields.Next();) {
    if (fields.tag() != BytesTag(1)) continue;
    MR_TRY(CheckRoomFor(1));
    if (metric_.kind == MetricKind::kHistogram) {
      MR_TRY(DecodeHistogram(fields.bytes(), settings.convert_histograms_to_nhcb));
    } else if (metric_.kind == MetricKind::kExponentialHistogram) {
      MR_TRY(DecodeExponentialHistogram(fields.bytes()));
    } else if (metric_.kind == MetricKind::kSummary) {
      MR_TRY(DecodeSummary(fields.bytes()));
    } else {
      MR_TRY(DecodeNumber(fields.bytes()));
    }
  }
  return absl::OkStatus();
}

}  // namespace millrace::otlp
