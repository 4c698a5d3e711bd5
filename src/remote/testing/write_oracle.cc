#include "remote/testing/write_oracle.h"

#include <gtest/gtest.h>

#include <map>

#include "base/text.h"
#include "model/serialization.h"
#include "model/testing/sample_values.h"
#include "remote/proto/field_reader.h"
#include "remote/testing/remote_v2.pb.h"

namespace millrace::remote {
namespace {

// Writes a message's fields in any of the ways that protobuf allows.
class LooseMessage {
 public:
  LooseMessage(bool unusual, std::mt19937_64& random) : unusual_(unusual), random_(random) {}

  LooseMessage Child() const { return {unusual_, random_}; }

  // A number in a oneof is written even if it is zero.
  LooseMessage& Number(uint32_t number, WireType type, uint64_t value, bool in_oneof = false) {
    const bool overridden = Sometimes();
    if (overridden) Add(number, type, Encode(type, random_()));
    if (value != 0 || in_oneof || overridden || Sometimes()) Add(number, type, Encode(type, value));
    return *this;
  }
  LooseMessage& Text(uint32_t number, std::string_view text) {
    if (Sometimes()) Item(number, "overridden");
    return Item(number, text);
  }
  LooseMessage& Item(uint32_t number, std::string_view bytes) {
    Add(number, kWireBytes, Cat(Encode(kWireVarint, bytes.size()), bytes));
    return *this;
  }
  LooseMessage& Numbers(uint32_t number, WireType type, const std::vector<uint64_t>& values) {
    std::string packed;
    for (const uint64_t value : values) {
      if (!Sometimes()) {
        packed += Encode(type, value);
        continue;
      }
      Item(number, std::exchange(packed, ""));
      Add(number, type, Encode(type, value));
    }
    return packed.empty() ? *this : Item(number, packed);
  }

  // Fields of one number keep their order.
  std::string Finish() {
    if (Sometimes()) Add(90, kWireFixed32, "four");
    if (Sometimes())
      Add(91, kWireGroupStart, Cat("\x08\x01", Encode(kWireVarint, FieldTag(91, kWireGroupEnd))));
    for (size_t swaps = Sometimes() ? 4 * fields_.size() : 0; swaps > 0; --swaps) {
      const size_t at = random_() % fields_.size();
      if (at > 0 && fields_[at - 1].first != fields_[at].first)
        std::swap(fields_[at - 1], fields_[at]);
    }
    std::string message;
    for (const auto& [number, bytes] : fields_) message += bytes;
    return message;
  }

 private:
  bool Sometimes() { return unusual_ && random_() % 8 == 0; }

  std::string Encode(WireType type, uint64_t value) {
    ByteBuffer out;
    if (type == kWireFixed64) PutFixed(out, value);
    if (type == kWireVarint) PutVarint(out, value);
    if (type == kWireVarint && out.size() < 4 && Sometimes()) {
      out.back() |= '\x80';
      out.push_back(0);
    }
    return std::string(out.view());
  }

  void Add(uint32_t number, WireType type, const std::string& value) {
    fields_.emplace_back(number, Encode(kWireVarint, FieldTag(number, type)) + value);
  }

  const bool unusual_;
  std::mt19937_64& random_;
  std::vector<std::pair<uint32_t, std::string>> fields_;
};

class RequestGenerator {
 public:
  RequestGenerator(bool is_v2, bool unusual, std::mt19937_64& random)
      : is_v2_(is_v2), random_(random), request_(unusual, random) {}

  std::string Generate() {
    Symbol("");
    for (size_t left = random_() % 12; left > 0; --left) request_.Item(is_v2_ ? 5 : 1, Series());
    if (!is_v2_ && random_() % 3 == 0) {
      request_.Item(3, request_.Child()
                           .Number(1, kWireVarint, random_() % 8)
                           .Text(2, "up")
                           .Text(4, "Help.")
                           .Text(5, "s")
                           .Finish());
    }
    return request_.Finish();
  }

 private:
  uint64_t Symbol(const std::string& text) {
    const auto [entry, is_new] = symbols_.try_emplace(text, symbols_.size());
    if (is_new && is_v2_) request_.Item(4, text);
    return entry->second;
  }

  uint64_t Time() {
    return random_() % 4 != 0 ? 1'700'000'000'000 + random_() % 1000 : random_() >> random_() % 64;
  }

  void AddLabels(LooseMessage& message, const std::map<std::string, std::string>& labels) {
    std::vector<uint64_t> refs;
    for (const auto& [name, value] : labels) {
      refs.insert(refs.end(), {Symbol(name), Symbol(value)});
      if (!is_v2_) message.Item(1, message.Child().Text(1, name).Text(2, value).Finish());
    }
    if (is_v2_) message.Numbers(1, kWireVarint, refs);
  }

  static void AddSide(LooseMessage& message, uint32_t number, const Buckets& side, bool is_float) {
    for (const BucketSpan& span : side.spans) {
      message.Item(number, message.Child()
                               .Number(1, kWireVarint, ZigZag(span.offset))
                               .Number(2, kWireVarint, span.length)
                               .Finish());
    }
    std::vector<uint64_t> deltas;
    for (uint64_t last = 0; const uint64_t count : side.counts)
      deltas.push_back(ZigZag(count - std::exchange(last, count)));
    message.Numbers(number + (is_float ? 2 : 1), is_float ? kWireFixed64 : kWireVarint,
                    is_float ? side.counts : deltas);
  }

  std::string HistogramMessage() {
    const Histogram histogram = RandomHistogram(random_);
    const uint32_t shift = histogram.is_float ? 1 : 0;
    const WireType type = histogram.is_float ? kWireFixed64 : kWireVarint;
    LooseMessage message = request_.Child();
    message.Number(1 + shift, type, histogram.count, true).Number(3, kWireFixed64, histogram.sum);
    message.Number(4, kWireVarint, ZigZag(histogram.schema))
        .Number(5, kWireFixed64, histogram.zero_threshold);
    message.Number(6 + shift, type, histogram.zero_count, true);
    AddSide(message, 8, histogram.negative, histogram.is_float);
    AddSide(message, 11, histogram.positive, histogram.is_float);
    message.Number(14, kWireVarint, static_cast<uint64_t>(histogram.reset_hint))
        .Number(15, kWireVarint, Time());
    return message.Numbers(16, kWireFixed64, histogram.custom_bounds)
        .Number(17, kWireVarint, random_() % 2 == 0 ? Time() : 0)
        .Finish();
  }

  std::string Series() {
    LooseMessage series = request_.Child();
    std::map<std::string, std::string> labels = {{"__name__", Cat("m", random_() % 3)}};
    // Lengths on both sides of where a varint grows.
    const std::array<size_t, 8> sizes = {1, 5, 100, 122, 123, 124, 128, 17'000};
    if (random_() % 2 == 0) labels["a"] = std::string(sizes[random_() % sizes.size()], 'v');
    AddLabels(series, labels);
    const bool is_plain = random_() % 3 != 0;
    for (size_t left = is_plain ? 1 : random_() % 3; left > 0; --left) {
      LooseMessage sample = series.Child();
      sample.Number(1, kWireFixed64, random_() % 3 == 0 ? 0 : AwkwardFloat(random_))
          .Number(2, kWireVarint, Time());
      series.Item(2, sample.Number(3, kWireVarint, random_() % 4 == 0 ? Time() : 0).Finish());
    }
    if (is_v2_ && random_() % 4 == 0) series.Number(6, kWireVarint, Time());
    if (is_plain) return series.Finish();
    for (size_t left = random_() % 3; left > 0; --left)
      series.Item(is_v2_ ? 3 : 4, HistogramMessage());
    for (size_t left = random_() % 3; left > 0; --left) {
      LooseMessage exemplar = series.Child();
      AddLabels(exemplar, {{"trace", Cat(random_() % 9)}});
      series.Item(is_v2_ ? 4 : 3, exemplar.Number(2, kWireFixed64, AwkwardFloat(random_))
                                      .Number(3, kWireVarint, Time())
                                      .Finish());
    }
    if (is_v2_) {  // In two parts, which protobuf merges.
      series.Item(5, series.Child().Number(1, kWireVarint, random_() % 8).Finish());
      series.Item(5, series.Child()
                         .Number(3, kWireVarint, Symbol("Help."))
                         .Number(4, kWireVarint, Symbol("s"))
                         .Finish());
    }
    return series.Finish();
  }

  const bool is_v2_;
  std::mt19937_64& random_;
  LooseMessage request_;
  std::map<std::string, uint64_t> symbols_;
};

class ContentsBuilder {
 public:
  void Add(size_t series, LabelsView labels, const char* kind, Timestamp time, Timestamp start,
           const std::string& value) {
    const std::string owner = Cat(series, " ", FormatLabels(labels), " ", kind);
    contents.insert(Cat(owner, " ", places_[owner]++, " at ", time, " from ", start, ": ", value));
  }
  void AddMetadata(std::string_view family, int type, std::string_view help,
                   std::string_view unit) {
    contents.insert(Cat("metadata ", family, " ", type, " ", help, " ", unit));
  }

  WriteContents contents;

 private:
  std::map<std::string, int> places_;
};

template <typename Spans, typename Deltas, typename Counts>
Buckets OracleSide(const Spans& spans, const Deltas& deltas, const Counts& counts) {
  Buckets side;
  for (const oracle::Span& span : spans) side.spans.push_back({span.offset(), span.length()});
  for (uint64_t count = 0; const int64_t delta : deltas) side.counts.push_back(count += delta);
  for (const double count : counts) side.counts.push_back(ToBits(count));
  return side;
}

std::string OracleHistogram(const oracle::Histogram& sent) {
  const bool is_float = sent.has_count_float();
  Histogram histogram = {
      is_float,
      static_cast<ResetHint>(sent.reset_hint()),
      sent.schema(),
      ToBits(sent.zero_threshold()),
      is_float ? ToBits(sent.zero_count_float()) : sent.zero_count_int(),
      is_float ? ToBits(sent.count_float()) : sent.count_int(),
      ToBits(sent.sum()),
      OracleSide(sent.positive_spans(), sent.positive_deltas(), sent.positive_counts()),
      OracleSide(sent.negative_spans(), sent.negative_deltas(), sent.negative_counts())};
  for (const double bound : sent.custom_bounds()) histogram.custom_bounds.push_back(ToBits(bound));
  return testing::PrintToString(histogram);
}

template <typename Request, typename LabelsOfMessage>
void AddOracleSeries(const Request& request, LabelsOfMessage labels_of, ContentsBuilder& out) {
  constexpr bool kIsV2 = std::is_same_v<Request, oracle::v2::Request>;
  for (int i = 0; i < request.series_size(); ++i) {
    const auto& series = request.series(i);
    const std::vector<LabelView> labels = labels_of(series);
    const auto start_of = [&]([[maybe_unused]] const auto& sample) -> Timestamp {
      if constexpr (kIsV2) {
        return sample.start_time() != 0 ? sample.start_time() : series.created_time();
      }
      return kNoStartTime;
    };
    for (const auto& sample : series.samples()) {
      out.Add(i, labels, "float", sample.time(), start_of(sample), Cat(ToBits(sample.value())));
    }
    for (const oracle::Histogram& sent : series.histograms()) {
      out.Add(i, labels, "histogram", sent.time(), start_of(sent), OracleHistogram(sent));
    }
    for (const auto& exemplar : series.exemplars()) {
      out.Add(i, labels, "exemplar", exemplar.time(), 0,
              Cat(ToBits(exemplar.value()), FormatLabels(labels_of(exemplar))));
    }
  }
}

}  // namespace

std::string RandomWriteRequest(WriteProtocol protocol, bool unusual_encoding,
                               std::mt19937_64& random) {
  return RequestGenerator(protocol == WriteProtocol::kVersion2, unusual_encoding, random)
      .Generate();
}

WriteContents ContentsOfBatch(const storage::WriteBatch& batch) {
  ContentsBuilder out;
  const storage::SampleRows& rows = batch.rows;
  const auto labels_of = [&batch](uint32_t series) {
    std::vector<LabelView> labels;
    MR_CHECK(batch.labels->ReadLabels(series, labels).ok());
    return labels;
  };
  const storage::SampleRows::HistogramRow* next_histogram = rows.histograms.begin();
  for (size_t row = 0; row < rows.size(); ++row) {
    const bool is_histogram = next_histogram != rows.histograms.end() && next_histogram->row == row;
    Histogram histogram;
    if (is_histogram) {
      ByteReader in(rows.at((next_histogram++)->packed));
      UnpackHistogram(in, histogram);
    }
    out.Add(rows.series[row], labels_of(rows.series[row]), is_histogram ? "histogram" : "float",
            rows.times[row], rows.start_time(row),
            is_histogram ? testing::PrintToString(histogram) : Cat(rows.values[row]));
  }
  for (const storage::SampleRows::ExemplarRow& exemplar : rows.exemplars) {
    ByteReader in(rows.at(exemplar.packed_labels));
    std::vector<LabelView> labels;
    UnpackLabels(in, labels);
    out.Add(exemplar.series, labels_of(exemplar.series), "exemplar", exemplar.time, 0,
            Cat(exemplar.value, FormatLabels(labels)));
  }
  for (const MetadataView& entry : batch.metadata)
    out.AddMetadata(entry.family, static_cast<int>(entry.type), entry.help, entry.unit);
  return out.contents;
}

WriteContents ContentsByLibprotobuf(const std::string& message, WriteProtocol protocol) {
  ContentsBuilder out;
  if (protocol == WriteProtocol::kVersion1) {
    oracle::WriteRequest request;
    if (!request.ParseFromString(message)) throw std::runtime_error("libprotobuf refuses it");
    const auto labels_of = [](const auto& owner) {
      std::vector<LabelView> labels;
      for (const oracle::Label& label : owner.labels())
        labels.push_back({label.name(), label.value()});
      return labels;
    };
    AddOracleSeries(request, labels_of, out);
    for (const oracle::Metadata& entry : request.metadata())
      out.AddMetadata(entry.family(), entry.type(), entry.help(), entry.unit());
    return out.contents;
  }
  oracle::v2::Request request;
  if (!request.ParseFromString(message)) throw std::runtime_error("libprotobuf refuses it");
  const auto labels_of = [&request](const auto& owner) {
    std::vector<LabelView> labels;
    for (int i = 0; i < owner.label_refs_size(); i += 2) {
      labels.push_back(
          {request.symbols(owner.label_refs(i)), request.symbols(owner.label_refs(i + 1))});
    }
    return labels;
  };
  AddOracleSeries(request, labels_of, out);
  for (const oracle::v2::Series& series : request.series()) {
    const oracle::v2::Metadata& entry = series.metadata();
    if (entry.type() == 0 && entry.help_ref() == 0 && entry.unit_ref() == 0) continue;
    out.AddMetadata(labels_of(series)[0].value, entry.type(), request.symbols(entry.help_ref()),
                    request.symbols(entry.unit_ref()));
  }
  return out.contents;
}

}  // namespace millrace::remote
