#include "remote/write/write_v1.h"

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

}  // namespace

// The shape that clients nearly always use: the labels, then one sample or histogram, in the
// shortest encoding. Decodes such series for as long as they last, and leaves the rest in
// `request`.
absl::Status WriteV1Decoder::DecodePlainSeries(std::string_view& request) {
  const char* at = request.begin();
  while (request.end() - at > static_cast<ptrdiff_t>(kPlainLookAhead) && *at == kV1SeriesField) {
    const char* labels = at + 1;
    const size_t size = ReadShortVarint(labels);
    if (size + kPlainLookAhead > static_cast<size_t>(request.end() - labels)) break;
    const char* const end = labels + size;

    size_t labels_size = 0;
    while (labels_size < size && labels[labels_size] == kLabelField) {
      const char* label = labels + labels_size + 1;
      const size_t label_size = ByteAt(label) < 0x80 ? ByteAt(label++) : ReadShortVarint(label);
      labels_size = label - labels + label_size;
    }
    if (labels_size >= size) break;

    FloatBits value = 0;
    Timestamp time = 0;
    if (DecodePlainSample(labels + labels_size, end, value, time)) [[likely]] {
      batch_.rows.AddFloat(series_.size(), time, value);
      series_.push_back({labels, labels_size});
    } else {
      const char* histogram = labels + labels_size + 1;
      const size_t histogram_size = ReadShortVarint(histogram);
      if (labels[labels_size] != kV1HistogramField ||
          static_cast<ptrdiff_t>(histogram_size) != end - histogram) {
        break;
      }
      series_.push_back({labels, labels_size});
      MR_TRY(rows_.AddHistogram(series_.size() - 1, {histogram, end}));
    }
    batch_.keys.push_back(FingerprintOf(series_.back(), storage::kRemoteWrite1Key));
    at = end;
  }
  request = {at, request.end()};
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
    MR_TRY(DecodePlainSeries(request));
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
