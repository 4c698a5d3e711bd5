#include "remote/write/write_v1.h"

#include <numeric>

#include "remote/proto/plain_fields.h"

namespace millrace::remote {
namespace {

// The labels of a series and of an exemplar are both field 1.
constexpr uint8_t kLabelField = FieldTag(1, kWireBytes);
constexpr uint8_t kV1SeriesField = FieldTag(1, kWireBytes);
constexpr uint8_t kV1HistogramField = FieldTag(4, kWireBytes);

bool ReadLabel(std::string_view message, std::vector<LabelView>& out) {
  LabelView& label = out.emplace_back();
  // Nearly always a short name, then a short value.
  if (const size_t size = message.size();
      size >= 4 && size < 0x80 && message[0] == FieldTag(1, kWireBytes)) {
    const size_t name_size = ByteAt(&message[1]);
    if (name_size + 4 <= size && message[name_size + 2] == FieldTag(2, kWireBytes) &&
        ByteAt(&message[name_size + 3]) == size - name_size - 4) {
      label = {{message.data() + 2, name_size},
               {message.data() + name_size + 4, size - name_size - 4}};
      return true;
    }
  }
  FieldReader fields(message);
  while (fields.Next()) {
    if (fields.tag() == FieldTag(1, kWireBytes)) label.name = fields.bytes();
    if (fields.tag() == FieldTag(2, kWireBytes)) label.value = fields.bytes();
  }
  return fields.ok();
}

// A series whose labels come first, in the shortest encoding.
struct PlainSeries {
  // Returns false unless `request` starts with one, and kPlainLookAhead bytes follow it.
  [[gnu::always_inline]] bool Read(std::string_view request) {
    if (request.size() <= kPlainLookAhead || request[0] != kV1SeriesField) return false;
    const char* first = request.data() + 1;
    const size_t size = ReadShortVarint(first);
    if (size + kPlainLookAhead > static_cast<size_t>(request.end() - first)) return false;
    size_t labels_size = 0;
    while (labels_size < size && first[labels_size] == kLabelField) {
      const char* label = first + labels_size + 1;
      const size_t label_size = ByteAt(label) < 0x80 ? ByteAt(label++) : ReadShortVarint(label);
      labels_size = label - first + label_size;
    }
    labels = {first, labels_size};
    end = first + size;
    return labels_size < size;
  }

  std::string_view labels;
  const char* end = nullptr;
};

}  // namespace

// The shape that clients nearly always use: the labels, then one sample, in the shortest encoding.
// Decodes such series for as long as they last, and returns the rest of the request.
std::string_view WriteV1Decoder::DecodePlainSeries(std::string_view request) {
  constexpr size_t kSeriesPerStep = 64;
  storage::SampleRows& rows = batch_.rows;
  for (size_t count = kSeriesPerStep; count == kSeriesPerStep;) {
    Timestamp* const times = rows.times.Room(kSeriesPerStep);
    FloatBits* const values = rows.values.Room(kSeriesPerStep);
    std::string_view* const labels = series_.Room(kSeriesPerStep);
    PlainSeries series;
    for (count = 0; count < kSeriesPerStep && series.Read(request) &&
                    DecodePlainSample(series.labels.end(), series.end, values[count], times[count]);
         ++count) {
      labels[count] = series.labels;
      request = {series.end, request.end()};
    }
    // In a loop of their own, the hashes' lengths are known early, and cost less to mispredict.
    Fingerprint* const keys = batch_.keys.Extend(count);
    for (size_t i = 0; i < count; ++i)
      keys[i] = FingerprintOf(labels[i], storage::kRemoteWrite1Key);
    uint32_t* const numbers = rows.series.Extend(count);
    std::iota(numbers, numbers + count, series_.size());
    rows.times.Extend(count);
    rows.values.Extend(count);
    series_.Extend(count);
  }
  return request;
}

// The same for series with one histogram. Leaves the rest in `request`.
absl::Status WriteV1Decoder::DecodeHistogramSeries(std::string_view& request) {
  for (PlainSeries series; series.Read(request); request = {series.end, request.end()}) {
    const char* histogram = series.labels.end();
    if (*histogram++ != kV1HistogramField) break;
    const size_t size = ReadShortVarint(histogram);
    if (static_cast<ptrdiff_t>(size) != series.end - histogram) break;
    series_.push_back(series.labels);
    batch_.keys.push_back(FingerprintOf(series.labels, storage::kRemoteWrite1Key));
    MR_TRY(rows_.AddHistogram(series_.size() - 1, {histogram, size}));
  }
  return absl::OkStatus();
}

absl::Status WriteV1Decoder::DecodeAnySeries(std::string_view message) {
  const auto series = static_cast<uint32_t>(series_.size());
  series_.push_back(message);
  gathered_labels_.clear();
  FieldReader fields(message);
  while (fields.Next()) {
    if (fields.tag() == kLabelField) {
      // In the plain shape's encoding, so that both give one key.
      PutFixed(gathered_labels_, kLabelField);
      PutString(gathered_labels_, fields.bytes());
    } else if (fields.tag() == kSampleField) {
      MR_TRY(rows_.AddSample(series, fields.bytes()));
      fields = FieldReader(rows_.AddPlainSamples(series, fields.rest()));
    } else if (fields.tag() == FieldTag(3, kWireBytes)) {
      MR_TRY(DecodeExemplar(series, fields.bytes()));
    } else if (fields.tag() == kV1HistogramField) {
      MR_TRY(rows_.AddHistogram(series, fields.bytes()));
    }
  }
  batch_.keys.push_back(FingerprintOf(gathered_labels_.view(), storage::kRemoteWrite1Key));
  return fields.ok() ? absl::OkStatus() : BrokenProtobuf("series");
}

absl::Status WriteV1Decoder::DecodeExemplar(uint32_t series, std::string_view message) {
  exemplar_labels_.clear();
  FloatBits value = 0;
  uint64_t time = 0;
  FieldReader fields(message);
  while (fields.Next()) {
    if (fields.tag() == kLabelField && !ReadLabel(fields.bytes(), exemplar_labels_)) {
      return BrokenProtobuf("label");
    }
    MR_TRY(rows_.CheckCount(exemplar_labels_.size(), "labels in an exemplar"));
    if (fields.tag() == FieldTag(2, kWireFixed64)) value = fields.number();
    if (fields.tag() == FieldTag(3, kWireVarint)) time = fields.number();
  }
  if (!fields.ok()) return BrokenProtobuf("exemplar");
  return rows_.AddExemplar(series, static_cast<Timestamp>(time), value, exemplar_labels_);
}

absl::Status WriteV1Decoder::DecodeMetadata(std::string_view message) {
  uint64_t type = 0;
  MetadataView text;
  FieldReader fields(message);
  while (fields.Next()) {
    if (fields.tag() == FieldTag(1, kWireVarint)) type = fields.number();
    if (fields.tag() == FieldTag(2, kWireBytes)) text.family = fields.bytes();
    if (fields.tag() == FieldTag(4, kWireBytes)) text.help = fields.bytes();
    if (fields.tag() == FieldTag(5, kWireBytes)) text.unit = fields.bytes();
  }
  if (!fields.ok()) return BrokenProtobuf("metadata entry");
  rows_.AddMetadata(text.family, type, text.help, text.unit);
  return rows_.CheckCount(batch_.metadata.size(), "metadata entries");
}

absl::Status WriteV1Decoder::Decode(std::string_view request) {
  series_.clear();
  batch_.labels = this;
  while (true) {
    for (size_t left = SIZE_MAX; request.size() < left;) {
      request = DecodePlainSeries(request);
      left = request.size();
      MR_TRY(DecodeHistogramSeries(request));
    }
    FieldReader field(request);
    MR_TRY(rows_.CheckCount(series_.size(), "series"));
    if (!field.Next()) return field.ok() ? absl::OkStatus() : BrokenProtobuf("write request");
    if (field.tag() == kV1SeriesField) MR_TRY(DecodeAnySeries(field.bytes()));
    if (field.tag() == FieldTag(3, kWireBytes)) MR_TRY(DecodeMetadata(field.bytes()));
    if (field.tag() == FieldTag(5, kWireBytes)) {
      // 2.0's series. Skipping them would acknowledge samples and store none.
      return absl::InvalidArgumentError(
          "the body is remote write 2.0, but its Content-Type says 1.0");
    }
    request = field.rest();
  }
}

absl::Status WriteV1Decoder::ReadLabels(uint32_t series_number, std::vector<LabelView>& out) const {
  out.clear();
  FieldReader fields(series_[series_number]);
  while (fields.Next()) {
    if (fields.tag() == kLabelField && !ReadLabel(fields.bytes(), out))
      return BrokenProtobuf("label");
    MR_TRY(rows_.CheckCount(out.size(), "labels in a series"));
  }
  return absl::OkStatus();
}

}  // namespace millrace::remote
