#include "remote/testing/read_client.h"

#include <snappy.h>

#include <stdexcept>

#include "base/bytes.h"
#include "base/crc32c.h"
#include "remote/testing/remote_v1.pb.h"

namespace millrace::remote {
namespace {

template <typename T>
using ProtoList = google::protobuf::RepeatedPtrField<T>;
template <typename T>
using ProtoNumbers = google::protobuf::RepeatedField<T>;

void RequireOfReply(bool holds, const char* promise) {
  if (!holds) throw std::runtime_error(std::string("a reply must have ") + promise);
}

Labels LabelsOfReply(const ProtoList<oracle::Label>& fields) {
  std::vector<LabelView> labels;
  for (const oracle::Label& label : fields) labels.push_back({label.name(), label.value()});
  return Labels(labels);
}

Buckets BucketsOfReply(const ProtoList<oracle::Span>& spans, const ProtoNumbers<int64_t>& deltas,
                       const ProtoNumbers<double>& counts) {
  Buckets side;
  for (const oracle::Span& span : spans) side.spans.push_back({span.offset(), span.length()});
  HistogramCount total = 0;
  for (const int64_t delta : deltas) side.counts.push_back(total += delta);
  for (const double count : counts) side.counts.push_back(ToBits(count));
  return side;
}

Histogram HistogramOfReply(const oracle::Histogram& in) {
  const bool is_float = in.has_count_float();
  Histogram histogram{
      .is_float = is_float,
      .reset_hint = static_cast<ResetHint>(in.reset_hint()),
      .schema = in.schema(),
      .zero_threshold = ToBits(in.zero_threshold()),
      .zero_count = is_float ? ToBits(in.zero_count_float()) : in.zero_count_int(),
      .count = is_float ? ToBits(in.count_float()) : in.count_int(),
      .sum = ToBits(in.sum()),
      .positive = BucketsOfReply(in.positive_spans(), in.positive_deltas(), in.positive_counts()),
      .negative = BucketsOfReply(in.negative_spans(), in.negative_deltas(), in.negative_counts())};
  for (const double bound : in.custom_bounds()) histogram.custom_bounds.push_back(ToBits(bound));
  return histogram;
}

void AddInOrder(storage::ModelSeries& series, Timestamp time, storage::ModelSample sample) {
  RequireOfReply(series.samples.empty() || series.samples.rbegin()->first < time, "rising times");
  series.samples.emplace_hint(series.samples.end(), time, std::move(sample));
}

storage::ModelSeries SeriesOfReply(const oracle::Series& in) {
  storage::ModelSeries floats;
  for (const oracle::Sample& sample : in.samples()) {
    AddInOrder(floats, sample.time(), {ToBits(sample.value())});
  }
  storage::ModelSeries histograms;
  for (const oracle::Histogram& histogram : in.histograms()) {
    AddInOrder(histograms, histogram.time(), storage::HistogramSample(HistogramOfReply(histogram)));
  }
  floats.samples.merge(histograms.samples);
  RequireOfReply(histograms.samples.empty(), "one sample at a time");
  return floats;
}

ReplyFrame FrameOfReply(std::string_view payload) {
  oracle::ChunkedReadResponse message;
  RequireOfReply(message.ParseFromArray(payload.data(), static_cast<int>(payload.size())),
                 "valid protobuf");
  RequireOfReply(message.series_size() == 1 && message.series(0).chunks_size() > 0,
                 "one series a frame, with chunks");
  ReplyFrame frame{static_cast<size_t>(message.query_index()), payload.size(),
                   LabelsOfReply(message.series(0).labels())};
  for (const oracle::Chunk& chunk : message.series(0).chunks()) {
    RequireOfReply(chunk.encoding() >= 1 && chunk.encoding() <= 3, "encodings 1 to 3 only");
    const auto encoding = static_cast<codec::PromEncoding>(chunk.encoding());
    std::vector<codec::PromSample> samples = codec::DecodePromChunk(encoding, chunk.data());
    RequireOfReply(
        chunk.min_time() == samples.at(0).time && chunk.max_time() == samples.back().time,
        "each chunk's first and last time");
    frame.chunks.push_back({encoding, chunk.data().size(), std::move(samples)});
  }
  return frame;
}

}  // namespace

std::vector<storage::StoreContents> ParseSamplesReply(const std::string& body) {
  std::string raw;
  RequireOfReply(snappy::Uncompress(body.data(), body.size(), &raw), "valid snappy");
  oracle::ReadResponse message;
  RequireOfReply(message.ParseFromString(raw), "valid protobuf");
  std::vector<storage::StoreContents> results;
  for (const oracle::QueryResult& result : message.results()) {
    storage::StoreContents& contents = results.emplace_back();
    for (const oracle::Series& series : result.series()) {
      Labels labels = LabelsOfReply(series.labels());
      RequireOfReply(contents.empty() || contents.rbegin()->first < labels, "sorted series");
      contents.emplace(std::move(labels), SeriesOfReply(series));
    }
  }
  return results;
}

std::vector<ReplyFrame> ParseStreamedReply(std::string_view body) {
  std::vector<ReplyFrame> frames;
  for (ByteReader in(body); !in.empty();) {
    const uint64_t size = in.Varint();
    const uint32_t checksum = __builtin_bswap32(in.Fixed<uint32_t>());
    const std::string_view payload = in.Bytes(size);
    RequireOfReply(in.ok() && checksum == Crc32c(payload), "whole frames with their checksums");
    frames.push_back(FrameOfReply(payload));
  }
  const auto order = [](const ReplyFrame& at) { return std::tie(at.query_index, at.labels); };
  RequireOfReply(std::ranges::is_sorted(frames, {}, order), "queries and series in order");
  return frames;
}

storage::StoreContents ContentsOfFrames(const std::vector<ReplyFrame>& frames, size_t query_index) {
  storage::StoreContents contents;
  for (const ReplyFrame& frame : frames) {
    if (frame.query_index != query_index) continue;
    storage::ModelSeries& series = contents[frame.labels];
    for (const ReplyChunk& chunk : frame.chunks) {
      for (const codec::PromSample& sample : chunk.samples) {
        AddInOrder(series, sample.time,
                   sample.histogram
                       ? storage::HistogramSample(codec::ChunkEssence(*sample.histogram))
                       : storage::ModelSample{sample.value});
      }
    }
  }
  return contents;
}

}  // namespace millrace::remote
