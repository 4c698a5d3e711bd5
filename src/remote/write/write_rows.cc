#include "remote/write/write_rows.h"

#include "base/text.h"
#include "remote/proto/plain_fields.h"
#include "remote/write/plain_histogram.h"

namespace millrace::remote {
namespace {

int32_t ToSint32(uint64_t wire) {
  return static_cast<int32_t>(UnZigZag(static_cast<uint32_t>(wire)));
}

bool ReadSpan(std::string_view message, std::vector<BucketSpan>& spans) {
  BucketSpan& span = spans.emplace_back();
  FieldReader fields(message);
  while (fields.Next()) {
    if (fields.tag() == FieldTag(1, kWireVarint)) span.offset = ToSint32(fields.number());
    if (fields.tag() == FieldTag(2, kWireVarint))
      span.length = static_cast<uint32_t>(fields.number());
  }
  return fields.ok();
}

// A side is three fields from `first_number` on: spans, integer deltas and float counts.
bool ReadSideField(FieldReader& field, uint32_t first_number, Buckets& side,
                   std::vector<HistogramCount>& float_counts) {
  if (field.tag() == FieldTag(first_number, kWireBytes)) return ReadSpan(field.bytes(), side.spans);
  if (field.tag() >> 3 == first_number + 1) {
    field.ForEachNumber<kWireVarint>([&side](uint64_t delta) {
      side.counts.push_back((side.counts.empty() ? 0 : side.counts.back()) + UnZigZag(delta));
    });
  } else if (field.tag() >> 3 == first_number + 2) {
    field.ForEachNumber<kWireFixed64>([&](uint64_t count) { float_counts.push_back(count); });
  }
  return true;
}

Timestamp StartOr(uint64_t wire, Timestamp series_start) {
  const auto own = static_cast<Timestamp>(wire);
  return own != kNoStartTime ? own : series_start;
}

// Keeps the memory.
void ResetHistogram(Histogram& histogram) {
  static const Histogram blank;
  histogram = blank;
}

}  // namespace

absl::Status BrokenProtobuf(std::string_view message_name) {
  return absl::InvalidArgumentError(
      Cat("broken protobuf: a field of a ", message_name, " is cut short or malformed"));
}

// A sample with a real timestamp takes nine bytes or more. An empty one takes two, and would let a
// request claim many times its size in memory.
RowDecoder::RowDecoder(storage::WriteBatch& batch, WriteProtocol protocol,
                       const WriteLimits& limits)
    : batch_(batch),
      has_start_times_(protocol == WriteProtocol::kVersion2),
      limits_(limits.labels),
      max_rows_(limits.effective_bytes() / 8),
      max_items_(std::max<size_t>(limits.effective_bytes() / 32, 1 << 16)) {}

absl::Status RowDecoder::TooMany(std::string_view of) const {
  return absl::OutOfRangeError(Cat("the request is over the limit of ", max_items_, " ", of,
                                   ", one for 32 bytes of --write.max-request-bytes"));
}

absl::Status RowDecoder::TooManyRows() const {
  return absl::OutOfRangeError(
      Cat("the request is over the limit of ", max_rows_,
          " samples and exemplars, one for 8 bytes of --write.max-request-bytes"));
}

void RowDecoder::Reject(uint32_t series, std::string_view cause) {
  batch_.rejections.Add(storage::RejectionCause::kMalformed, [&] {
    return Cat(storage::DescribeSeries(*batch_.labels, series), ": ", cause);
  });
}

absl::Status RowDecoder::AddSample(uint32_t series, std::string_view message,
                                   Timestamp series_start) {
  MR_TRY(CheckRoomForRow());
  FloatBits value = 0;
  uint64_t time = 0;
  uint64_t start = kNoStartTime;
  FieldReader fields(message);
  while (fields.Next()) {
    if (fields.tag() == FieldTag(1, kWireFixed64)) value = fields.number();
    if (fields.tag() == FieldTag(2, kWireVarint)) time = fields.number();
    if (fields.tag() == FieldTag(3, kWireVarint) && has_start_times_) start = fields.number();
  }
  if (!fields.ok()) return BrokenProtobuf("sample");
  batch_.rows.AddFloat(series, static_cast<Timestamp>(time), value, StartOr(start, series_start));
  return absl::OkStatus();
}

std::string_view RowDecoder::AddPlainSamples(uint32_t series, std::string_view fields) {
  constexpr size_t kRowsPerStep = 256;
  storage::SampleRows& rows = batch_.rows;
  const char* at = fields.begin();
  const auto has_more = [&] {
    return fields.end() - at >= static_cast<ptrdiff_t>(kPlainLookAhead);
  };
  size_t count = kRowsPerStep;
  while (count == kRowsPerStep && has_more() &&
         rows.size() + rows.exemplars.size() + kRowsPerStep <= max_rows_) {
    Timestamp* const times = rows.times.Room(kRowsPerStep);
    FloatBits* const values = rows.values.Room(kRowsPerStep);
    for (count = 0; count < kRowsPerStep && has_more(); ++count) {
      const size_t size = 2 + ByteAt(at + 1);
      if (size > kPlainLookAhead || !DecodePlainSample(at, at + size, values[count], times[count]))
        break;
      at += size;
    }
    rows.times.Extend(count);
    rows.values.Extend(count);
    std::fill_n(rows.series.Extend(count), count, series);
  }
  return {at, fields.end()};
}

absl::Status RowDecoder::AddHistogram(uint32_t series, std::string_view message,
                                      Timestamp series_start) {
  MR_TRY(CheckRoomForRow());
  storage::SampleRows& rows = batch_.rows;
  const size_t offset = rows.bytes.size();
  PlainHistogramTimes times;
  // A bucket or a span takes a byte or more, so these are within the limit on their number.
  if (message.size() > max_items_ || !PackPlainHistogram(message, times, rows.bytes))
    return AddAnyHistogram(series, message, series_start);
  MR_CHECK(rows.bytes.size() <= UINT32_MAX);
  rows.histograms.push_back(
      {static_cast<uint32_t>(rows.size()),
       {static_cast<uint32_t>(offset), static_cast<uint32_t>(rows.bytes.size() - offset)}});
  rows.AddFloat(series, static_cast<Timestamp>(times.time), 0,
                has_start_times_ ? StartOr(times.start, series_start) : series_start);
  return absl::OkStatus();
}

absl::Status RowDecoder::AddAnyHistogram(uint32_t series, std::string_view message,
                                         Timestamp series_start) {
  Histogram& histogram = histogram_;
  ResetHistogram(histogram);
  for (std::vector<HistogramCount>& counts : float_counts_) counts.clear();
  bool zero_count_is_float = false;
  uint32_t hint = 0;
  uint64_t time = 0;
  uint64_t start = kNoStartTime;
  FieldReader fields(message);
  while (fields.Next()) {
    switch (fields.tag()) {
      case FieldTag(1, kWireVarint):
      case FieldTag(2, kWireFixed64):
        histogram.is_float = fields.tag() >> 3 == 2;
        histogram.count = fields.number();
        break;
      case FieldTag(3, kWireFixed64):
        histogram.sum = fields.number();
        break;
      case FieldTag(4, kWireVarint):
        histogram.schema = ToSint32(fields.number());
        break;
      case FieldTag(5, kWireFixed64):
        histogram.zero_threshold = fields.number();
        break;
      case FieldTag(6, kWireVarint):
      case FieldTag(7, kWireFixed64):
        zero_count_is_float = fields.tag() >> 3 == 7;
        histogram.zero_count = fields.number();
        break;
      case FieldTag(14, kWireVarint):
        hint = static_cast<uint32_t>(fields.number());
        break;
      case FieldTag(15, kWireVarint):
        time = fields.number();
        break;
      case FieldTag(16, kWireFixed64):
      case FieldTag(16, kWireBytes):
        fields.ForEachNumber<kWireFixed64>(
            [&](FloatBits bound) { histogram.custom_bounds.push_back(bound); });
        break;
      case FieldTag(17, kWireVarint):
        start = has_start_times_ ? fields.number() : start;
        break;
      default:
        if (!ReadSideField(fields, 8, histogram.negative, float_counts_[0]) ||
            !ReadSideField(fields, 11, histogram.positive, float_counts_[1])) {
          return BrokenProtobuf("bucket span");
        }
    }
  }
  if (!fields.ok()) return BrokenProtobuf("histogram");
  MR_TRY(CheckCount(histogram.negative.counts.size() + histogram.positive.counts.size() +
                        histogram.negative.spans.size() + histogram.positive.spans.size(),
                    "buckets and spans in a histogram"));

  if (histogram.is_float) {
    histogram.negative.counts.swap(float_counts_[0]);
    histogram.positive.counts.swap(float_counts_[1]);
  }
  histogram.reset_hint = static_cast<ResetHint>(hint);
  // After the swap, what is left over is of the other type.
  if (!float_counts_[0].empty() || !float_counts_[1].empty() ||
      (zero_count_is_float != histogram.is_float && histogram.zero_count != 0)) {
    Reject(series, "invalid histogram: it mixes integer and float counts");
  } else if (hint > static_cast<uint32_t>(ResetHint::kGauge)) {
    Reject(series, Cat("invalid histogram: reset hint ", hint, " is not from 0 to 3"));
  } else if (const absl::Status valid = NormalizeHistogram(histogram); !valid.ok()) {
    Reject(series, std::string(valid.message()));
  } else {
    batch_.rows.AddHistogram(series, static_cast<Timestamp>(time), histogram,
                             StartOr(start, series_start));
  }
  return absl::OkStatus();
}

absl::Status RowDecoder::AddExemplar(uint32_t series, Timestamp time, FloatBits value,
                                     std::vector<LabelView>& labels) {
  MR_TRY(CheckRoomForRow());
  if (const absl::Status valid = Canonicalize(labels, limits_); !valid.ok()) {
    Reject(series, Cat("invalid exemplar: ", valid.message()));
  } else {
    batch_.rows.AddExemplar(series, time, value, labels);
  }
  return absl::OkStatus();
}

void RowDecoder::AddMetadata(std::string_view family, uint64_t type, std::string_view help,
                             std::string_view unit) {
  if (family.empty() || !IsValidUtf8(family) || !IsValidUtf8(help) || !IsValidUtf8(unit)) {
    return batch_.rejections.Add(storage::RejectionCause::kMalformed, [&] {
      return family.empty()
                 ? "metadata has no metric family name"
                 : Cat("the metadata of ", Quote(family.substr(0, 128)), " has invalid UTF-8");
    });
  }
  const bool is_known = static_cast<uint32_t>(type) <= static_cast<uint32_t>(MetricType::kStateSet);
  batch_.metadata.push_back(
      {family, is_known ? static_cast<MetricType>(type) : MetricType::kUnknown, help, unit});
}

}  // namespace millrace::remote
