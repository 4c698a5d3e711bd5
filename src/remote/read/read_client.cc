#include "remote/read/read_client.h"

#include <snappy.h>

#include <algorithm>
#include <numeric>

#include <protozero/pbf_writer.hpp>

#include "base/text.h"
#include "model/serialization.h"
#include "remote/proto/field_reader.h"
#include "remote/read/read_handler.h"
#include "remote/write/decompressor.h"
#include "remote/write/write_decoder.h"

namespace millrace::remote {
namespace {

absl::StatusOr<ByteBuffer> ReadSnappyBlock(ByteSource& in, size_t limit_bytes) {
  constexpr size_t kStepBytes = 256 << 10;
  ByteBuffer block;
  for (size_t got = kStepBytes; got == kStepBytes;) {
    MR_ASSIGN(got, in.ReadFully({block.Room(kStepBytes), kStepBytes}));
    block.Extend(got);
    if (ByteReader(block.view()).Varint() > limit_bytes ||
        block.size() > snappy::MaxCompressedLength(limit_bytes)) {
      return absl::OutOfRangeError(Cat("the reply of samples is over ", limit_bytes, " bytes"));
    }
  }
  // Even an empty snappy block has its length, so this reply is not from a remote-read endpoint.
  if (block.empty()) return absl::InvalidArgumentError("the reply is empty");
  return block;
}

// A QueryResult has the form of a write request, so the decoder of those reads each of its series.
class ResultSeriesReader {
 public:
  ResultSeriesReader(size_t limit_bytes, SamplesReplyVisitor visit)
      : decoder_({.max_decoded_bytes = limit_bytes}), visit_(visit) {}

  absl::Status ReadResult(std::string_view result) {
    FieldReader fields(result);
    for (std::string_view from = result; fields.Next(); from = fields.rest()) {
      if (fields.tag() != FieldTag(1, kWireBytes)) continue;
      MR_TRY(ReadSeries(from.substr(0, from.size() - fields.rest().size())));
    }
    return fields.ok() ? absl::OkStatus() : absl::InvalidArgumentError("broken protobuf");
  }

 private:
  static constexpr uint32_t kFloatSample = UINT32_MAX;

  absl::Status ReadSeries(std::string_view field) {
    MR_ASSIGN(const storage::WriteBatch* batch,
              decoder_.DecodeMessage(field, WriteProtocol::kVersion1));
    MR_TRY(batch->labels->ReadLabels(0, labels_));
    if (batch->rejections.total() > 0)
      visit_.invalid(batch->rejections.total(), batch->rejections.first_few().front().message);
    ++entry_;
    const storage::SampleRows& rows = batch->rows;
    if (rows.size() == 0) return absl::OkStatus();
    const bool rises =
        std::ranges::adjacent_find(rows.times, std::greater_equal()) == rows.times.end();
    if (rises && rows.histograms.empty())
      return visit_.samples(entry_, labels_, {rows.times, rows.values});
    return VisitEachByTime(rows);
  }

  // Floats and histograms come in separate lists, and some servers do not sort. The later of two
  // samples at one time wins.
  absl::Status VisitEachByTime(const storage::SampleRows& rows) {
    std::vector<uint32_t> histogram_of(rows.size(), kFloatSample);
    for (uint32_t i = 0; i < rows.histograms.size(); ++i) histogram_of[rows.histograms[i].row] = i;
    std::vector<uint32_t> order(rows.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](uint32_t row) { return rows.times[row]; });
    for (size_t i = 0; i < order.size(); ++i) {
      const uint32_t row = order[i];
      if (i + 1 < order.size() && rows.times[order[i + 1]] == rows.times[row]) continue;
      storage::SampleBatchView sample = {.times = {&rows.times[row], 1}};
      if (histogram_of[row] == kFloatSample) {
        sample.values = {&rows.values[row], 1};
      } else {
        ByteReader packed(rows.at(rows.histograms[histogram_of[row]].packed));
        UnpackHistogram(packed, histogram_);
        sample.histograms = {&histogram_, 1};
      }
      MR_TRY(visit_.samples(entry_, labels_, sample));
    }
    return absl::OkStatus();
  }

  WriteDecoder decoder_;
  const SamplesReplyVisitor visit_;
  uint64_t entry_ = 0;
  std::vector<LabelView> labels_;
  Histogram histogram_;
};

}  // namespace

std::string EncodeReadRequest(const Selector& selector, TimeRange range) {
  std::string message;
  protozero::pbf_writer request(message);
  {
    protozero::pbf_writer query(request, 1);
    query.add_int64(1, range.min);
    query.add_int64(2, range.max);
    for (const Matcher& matcher : selector) {
      protozero::pbf_writer fields(query, 3);
      fields.add_enum(1, static_cast<int32_t>(matcher.type()));
      fields.add_string(2, matcher.name());
      fields.add_string(3, matcher.value());
    }
  }
  request.add_enum(2, static_cast<int32_t>(ReadForm::kStreamedChunks));
  request.add_enum(2, static_cast<int32_t>(ReadForm::kSamples));
  std::string body;
  snappy::Compress(message.data(), message.size(), &body);
  return body;
}

absl::Status ReadSamplesReply(ByteSource& in, size_t limit_bytes, SamplesReplyVisitor visit) {
  Decompressor decompressor(limit_bytes, "a reply of samples");
  std::string_view reply;
  {
    MR_ASSIGN(const ByteBuffer block, ReadSnappyBlock(in, limit_bytes));
    MR_ASSIGN(reply, decompressor.Snappy(block.view()));
  }
  ResultSeriesReader series(limit_bytes, visit);
  FieldReader fields(reply);
  while (fields.Next()) {
    if (fields.tag() == FieldTag(1, kWireBytes)) MR_TRY(series.ReadResult(fields.bytes()));
  }
  return fields.ok() ? absl::OkStatus() : absl::InvalidArgumentError("broken protobuf");
}

}  // namespace millrace::remote
