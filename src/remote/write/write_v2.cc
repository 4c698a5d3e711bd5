#include "remote/write/write_v2.h"

#include "base/text.h"
#include "remote/proto/plain_fields.h"

namespace millrace::remote {
namespace {

constexpr uint8_t kRefsField = FieldTag(1, kWireBytes);
constexpr uint8_t kMetadataField = FieldTag(5, kWireBytes);
// Up to 2.0-rc.3, the start timestamp of all the series' samples. rc.4 gave each sample its own.
constexpr uint8_t kCreatedField = FieldTag(6, kWireVarint);

void ReadRefs(FieldReader& field, Buffer<uint32_t>& refs) {
  field.ForEachNumber<kWireVarint>(
      [&refs](uint64_t ref) { refs.push_back(static_cast<uint32_t>(ref)); });
}

// 2.0 attaches metadata to series, and 1.0 names the family that they are parts of.
std::string_view FamilyOf(std::string_view metric, uint32_t type) {
  if (type < static_cast<uint32_t>(MetricType::kHistogram) ||
      type > static_cast<uint32_t>(MetricType::kSummary)) {
    return metric;
  }
  for (const std::string_view part : {"_bucket", "_count", "_sum", "_gcount", "_gsum"}) {
    if (metric.size() > part.size() && metric.ends_with(part))
      return metric.substr(0, metric.size() - part.size());
  }
  return metric;
}

}  // namespace

std::span<const uint32_t> WriteV2Decoder::RefsOf(uint32_t series) const {
  return {refs_.data() + (series == 0 ? 0 : ref_ends_[series - 1]),
          refs_.data() + ref_ends_[series]};
}

absl::Status WriteV2Decoder::CheckRefs(std::span<const uint32_t> refs) const {
  for (const uint32_t ref : refs) {
    if (ref >= symbols_.size()) [[unlikely]] {
      return absl::FailedPreconditionError(
          Cat("symbol reference ", ref, " is past the request's ", symbols_.size(), " symbols"));
    }
  }
  if (refs.size() % 2 != 0)
    return absl::FailedPreconditionError("the number of label symbol references is odd");
  return absl::OkStatus();
}

void WriteV2Decoder::ResolveRefs(std::span<const uint32_t> refs,
                                 std::vector<LabelView>& out) const {
  out.clear();
  for (size_t i = 0; i < refs.size(); i += 2)
    out.push_back({symbols_[refs[i]].text, symbols_[refs[i + 1]].text});
}

absl::Status WriteV2Decoder::ReadLabels(uint32_t series_number, std::vector<LabelView>& out) const {
  MR_TRY(CheckRefs(RefsOf(series_number)));
  ResolveRefs(RefsOf(series_number), out);
  return absl::OkStatus();
}

absl::Status WriteV2Decoder::CountText(size_t bytes) {
  text_bytes_ += bytes;
  if (text_bytes_ <= max_text_bytes_) [[likely]]
    return absl::OkStatus();
  return absl::OutOfRangeError(Cat("the request's symbols expand to over the limit of ",
                                   max_text_bytes_, " bytes (--write.max-request-bytes)"));
}

absl::Status WriteV2Decoder::DecodeExemplar(uint32_t series, std::string_view message) {
  exemplar_refs_.clear();
  FloatBits value = 0;
  uint64_t time = 0;
  FieldReader fields(message);
  while (fields.Next()) {
    if (fields.tag() >> 3 == 1) ReadRefs(fields, exemplar_refs_);
    if (fields.tag() == FieldTag(2, kWireFixed64)) value = fields.number();
    if (fields.tag() == FieldTag(3, kWireVarint)) time = fields.number();
  }
  if (!fields.ok()) return BrokenProtobuf("exemplar");
  MR_TRY(rows_.CheckCount(exemplar_refs_.size() / 2, "labels in an exemplar"));
  if (const absl::Status valid = CheckRefs(exemplar_refs_); !valid.ok()) {
    rows_.Reject(series, Cat("invalid exemplar: ", valid.message()));
    return absl::OkStatus();
  }
  for (const uint32_t ref : exemplar_refs_) MR_TRY(CountText(symbols_[ref].text.size()));
  ResolveRefs(exemplar_refs_, exemplar_labels_);
  return rows_.AddExemplar(series, static_cast<Timestamp>(time), value, exemplar_labels_);
}

bool WriteV2Decoder::MetadataRefs::Read(std::string_view message) {
  FieldReader fields(message);
  while (fields.Next()) {
    const auto number = static_cast<uint32_t>(fields.number());
    if (fields.tag() == FieldTag(1, kWireVarint)) type = number;
    if (fields.tag() == FieldTag(3, kWireVarint)) help = number;
    if (fields.tag() == FieldTag(4, kWireVarint)) unit = number;
  }
  return fields.ok();
}

absl::Status WriteV2Decoder::DecodeRows(uint32_t series, Timestamp created,
                                        MetadataRefs& metadata) {
  for (const Part& part : parts_) {
    if (part.tag == FieldTag(2, kWireBytes)) MR_TRY(rows_.AddSample(series, part.message, created));
    if (part.tag == FieldTag(3, kWireBytes))
      MR_TRY(rows_.AddHistogram(series, part.message, created));
    if (part.tag == FieldTag(4, kWireBytes)) MR_TRY(DecodeExemplar(series, part.message));
    if (part.tag == kMetadataField && !metadata.Read(part.message))
      return BrokenProtobuf("metadata entry");
  }
  return absl::OkStatus();
}

void WriteV2Decoder::AddMetadata(uint32_t series, const MetadataRefs& metadata) {
  if (metadata.type == 0 && metadata.help == 0 && metadata.unit == 0) return;
  if (const absl::Status valid = CheckRefs(std::array{metadata.help, metadata.unit}); !valid.ok()) {
    return rows_.Reject(series, Cat("invalid metadata: ", valid.message()));
  }
  const std::span<const uint32_t> refs = RefsOf(series);
  size_t at = 0;
  while (at < refs.size() && symbols_[refs[at]].text != kMetricNameLabel) at += 2;
  // The appender rejects a series without a name.
  if (at == refs.size() || symbols_[refs[at + 1]].text.empty()) return;
  if (!seen_metadata_.emplace(refs[at + 1], metadata.type, metadata.help, metadata.unit).second)
    return;
  const std::string_view help = metadata.help == 0 ? "" : symbols_[metadata.help].text;
  const std::string_view unit = metadata.unit == 0 ? "" : symbols_[metadata.unit].text;
  text_bytes_ += help.size() + unit.size();
  rows_.AddMetadata(FamilyOf(symbols_[refs[at + 1]].text, metadata.type), metadata.type, help,
                    unit);
}

void WriteV2Decoder::AddKey(std::span<const Fingerprint> symbol_keys) {
  batch_.keys.push_back(
      FingerprintOf({reinterpret_cast<const char*>(symbol_keys.data()), symbol_keys.size_bytes()},
                    storage::kRemoteWrite2Key));
}

// The fast path, for what clients nearly always send: short references, one sample, and perhaps
// metadata. Returns false, and adds nothing, for any other series or an invalid one.
bool WriteV2Decoder::DecodePlainSeries(std::string_view message) {
  const char* at = message.begin() + 1;
  const size_t refs_size = ReadShortVarint(at);
  if (static_cast<ptrdiff_t>(refs_size) >= message.end() - at || message[0] != kRefsField)
    return false;
  const char* const sample = at + refs_size;
  const char* const sample_end = sample + 2 + (ByteAt(sample + 1) & 0x1f);
  FloatBits value = 0;
  Timestamp time = 0;
  if (sample_end > message.end() || !DecodePlainSample(sample, sample_end, value, time))
    return false;
  MetadataRefs metadata;
  if (const std::string_view rest(sample_end, message.end()); !rest.empty()) {
    if (rest[0] != kMetadataField || rest.size() >= 0x80 ||
        ByteAt(sample_end + 1) + 2U != rest.size() || !metadata.Read(rest.substr(2))) {
      return false;
    }
  }

  const std::span<const Symbol> symbols = symbols_;
  uint32_t* const refs = refs_.Room(refs_size);
  symbol_keys_.reserve(refs_size);
  Fingerprint* const keys = symbol_keys_.data();
  size_t count = 0;
  size_t text_bytes = text_bytes_;
  for (; at < sample; ++count) {
    const size_t ref = ReadShortVarint(at);
    if (ref >= symbols.size()) return false;
    refs[count] = ref;
    keys[count] = symbols[ref].key;
    text_bytes += symbols[ref].text.size() + 1;
  }
  if (at != sample || count % 2 != 0 || text_bytes > max_text_bytes_) return false;

  const auto series = static_cast<uint32_t>(ref_ends_.size());
  text_bytes_ = text_bytes;
  refs_.SetEnd(refs + count);
  ref_ends_.push_back(refs_.size());
  AddKey({keys, count});
  batch_.rows.AddFloat(series, time, value);
  AddMetadata(series, metadata);
  return true;
}

absl::Status WriteV2Decoder::DecodeAnySeries(std::string_view message) {
  const auto series = static_cast<uint32_t>(ref_ends_.size());
  parts_.clear();
  Timestamp created = kNoStartTime;
  FieldReader fields(message);
  while (fields.Next()) {
    if (fields.tag() >> 3 == 1) {
      ReadRefs(fields, refs_);
    } else if (fields.tag() == kCreatedField) {
      created = static_cast<Timestamp>(fields.number());
    } else if ((fields.tag() & 7) == kWireBytes) {
      parts_.push_back({fields.tag(), fields.bytes()});
      MR_TRY(rows_.CheckRowCount(parts_.size() - 1));
    }
  }
  if (!fields.ok()) return BrokenProtobuf("series");
  ref_ends_.push_back(refs_.size());

  const std::span<const uint32_t> refs = RefsOf(series);
  MR_TRY(rows_.CheckCount(refs.size() / 2, "labels in a series"));
  if (const absl::Status valid = CheckRefs(refs); !valid.ok()) {
    batch_.keys.push_back({});
    rows_.Reject(series, std::string(valid.message()));
    return absl::OkStatus();
  }
  symbol_keys_.resize(refs.size());
  size_t text_bytes = 0;
  for (size_t i = 0; i < refs.size(); ++i) {
    symbol_keys_[i] = symbols_[refs[i]].key;
    text_bytes += symbols_[refs[i]].text.size() + 1;
  }
  MR_TRY(CountText(text_bytes));
  AddKey(symbol_keys_);

  MetadataRefs metadata;
  MR_TRY(DecodeRows(series, created, metadata));
  AddMetadata(series, metadata);
  return absl::OkStatus();
}

absl::Status WriteV2Decoder::Decode(std::string_view request) {
  batch_.labels = this;
  text_bytes_ = 0;
  symbols_.clear();
  series_.clear();
  refs_.clear();
  ref_ends_.clear();
  seen_metadata_.erase(seen_metadata_.begin(), seen_metadata_.end());  // clear() would free it.

  FieldReader fields(request);
  while (fields.Next()) {
    if (fields.tag() == FieldTag(4, kWireBytes)) {
      symbols_.push_back({fields.bytes(), FingerprintOf(fields.bytes(), storage::kSymbolKey)});
      MR_TRY(rows_.CheckCount(symbols_.size(), "symbols"));
    } else if (fields.tag() == FieldTag(5, kWireBytes)) {
      series_.push_back(fields.bytes());
      MR_TRY(rows_.CheckCount(series_.size(), "series"));
    } else if (fields.tag() == FieldTag(1, kWireBytes)) {
      // 2.0 reserves this number. Skipping it would acknowledge samples and store none.
      return absl::InvalidArgumentError(
          "the body is remote write 1.0, but its Content-Type says 2.0");
    }
  }
  if (!fields.ok()) return BrokenProtobuf("write request");
  for (const std::string_view message : series_) {
    const bool can_look_ahead =
        static_cast<size_t>(request.end() - message.end()) >= kPlainLookAhead;
    if (!can_look_ahead || !DecodePlainSeries(message)) MR_TRY(DecodeAnySeries(message));
  }
  return absl::OkStatus();
}

}  // namespace millrace::remote
