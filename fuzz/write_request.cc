// Remote write. The first byte chooses the protocol by its lowest bit, and by the next two whether
// the rest is a plain message, snappy or zstd.

#include <snappy.h>
#include <zstd.h>

#include "base/text.h"
#include "fuzz/contents.h"
#include "fuzz/input.h"
#include "fuzz/require.h"
#include "fuzz/seed_message.h"
#include "fuzz/stores.h"
#include "fuzz/target.h"
#include "io/testing/sim_file_system.h"
#include "remote/proto/field_reader.h"
#include "remote/write/decompressor.h"
#include "remote/write/write_decoder.h"

namespace millrace {
namespace {

constexpr uint8_t kAsVersion2 = 1;
constexpr uint8_t kAsSnappy = 2;
constexpr uint8_t kAsZstd = 4;
constexpr remote::WriteLimits kFuzzWriteLimits = {.max_decoded_bytes = 256 << 10};

void CompareWithLibsnappy(std::string_view body) {
  remote::Decompressor decompressor(kFuzzWriteLimits.max_decoded_bytes, "the limit");
  const absl::StatusOr<std::string_view> ours = decompressor.Snappy(body);
  if (absl::IsOutOfRange(ours.status()) || body.empty()) return;
  std::string theirs;
  if (snappy::IsValidCompressedBuffer(body.data(), body.size())) {
    MR_CHECK(snappy::Uncompress(body.data(), body.size(), &theirs));
    RequireEqual("the expanded body", Require(ours), theirs);
  }
}

// The same message with each tag in two bytes or more, which keeps it off the decoder's fast path.
std::optional<std::string> WithLongTags(std::string_view message) {
  std::string padded;
  for (remote::FieldReader fields(message); fields.Next(); message = fields.rest()) {
    std::string_view field = message.substr(0, message.size() - fields.rest().size());
    if (field[0] > 0) padded += {static_cast<char>(TakeByte(field) | 0x80), '\0'};
    padded += field;
  }
  return message.empty() ? std::optional(padded) : std::nullopt;
}

void CompareWithGeneralPath(std::string_view message, remote::WriteProtocol protocol,
                            const storage::StoreContents& expected) {
  const std::optional<std::string> padded = WithLongTags(message);
  MR_CHECK(padded.has_value());
  remote::WriteDecoder decoder(kFuzzWriteLimits);
  CheckingAppender sink;
  Require(sink.Take(*Require(decoder.DecodeMessage(*padded, protocol))).status);
  RequireSame("the general path", sink.store.contents, expected);
}

void FuzzWriteRequest(std::string_view input) {
  const uint8_t form = TakeByte(input);
  const auto protocol = (form & kAsVersion2) != 0 ? remote::WriteProtocol::kVersion2
                                                  : remote::WriteProtocol::kVersion1;
  const bool is_plain = (form & (kAsSnappy | kAsZstd)) == 0;
  const auto encoding =
      (form & kAsSnappy) != 0 ? remote::BodyEncoding::kSnappy : remote::BodyEncoding::kZstd;
  if ((form & kAsSnappy) != 0) CompareWithLibsnappy(input);

  remote::WriteDecoder decoder(kFuzzWriteLimits);
  const absl::StatusOr<storage::WriteBatch*> batch =
      is_plain ? decoder.DecodeMessage(input, protocol) : decoder.Decode(input, encoding, protocol);
  if (!Succeeded(batch.status(), {kBadInput, kOverLimit})) return;
  CheckingAppender sink;
  if (!Succeeded(sink.Take(**batch).status, {kBadInput, kOverLimit})) return;
  const storage::StoreContents& expected = sink.store.contents;
  if (is_plain) CompareWithGeneralPath(input, protocol, expected);
  if (expected.empty()) return;

  const auto head = std::make_shared<head::Head>();
  Require(ApplyToHead(**batch, *head));
  MR_CHECK(IsValidUtf8((*batch)->rejections.Describe()));
  RequireSame("the head", Require(storage::ReadContents(*head)), expected);
  if (HashOfInput(input) % 4 != 0) return;  // The rest costs more than all before.
  io::SimFileSystem fs(/*seed=*/1);
  RequireSame("a block", Require(storage::ReadContents(*BlockWith(*head, fs, "block"))), expected);
  RequireChunkRoundTrip(sink.store);
  RequireAnswerable(expected);
}

std::string SeedHistogram(const Histogram& histogram, Timestamp time, Timestamp start) {
  const uint32_t shift = histogram.is_float ? 1 : 0;
  const remote::WireType type = histogram.is_float ? remote::kWireFixed64 : remote::kWireVarint;
  SeedMessage message;
  message.Number(1 + shift, histogram.count, type).Number(3, histogram.sum, remote::kWireFixed64);
  message.Number(4, ZigZag(histogram.schema))
      .Number(5, histogram.zero_threshold, remote::kWireFixed64);
  message.Number(6 + shift, histogram.zero_count, type);
  for (const uint32_t number : {8, 11}) {
    const Buckets& side = number == 8 ? histogram.negative : histogram.positive;
    for (const BucketSpan& span : side.spans)
      message.Text(number,
                   SeedMessage().Number(1, ZigZag(span.offset)).Number(2, span.length).bytes);
    ByteBuffer counts;
    for (uint64_t last = 0; const uint64_t count : side.counts) {
      histogram.is_float ? PutFixed(counts, count)
                         : PutSigned(counts, count - std::exchange(last, count));
    }
    message.Text(number + 1 + shift, counts.view());
  }
  for (const FloatBits bound : histogram.custom_bounds)
    message.Number(16, bound, remote::kWireFixed64);
  message.Number(14, static_cast<uint64_t>(histogram.reset_hint));
  return message.Number(15, time).Number(17, start).bytes;
}

std::string SeedRequest(const storage::ModelStore& store, bool is_v2) {
  SeedMessage request;
  uint64_t symbols = 0;
  const auto symbol = [&](std::string_view text) {
    request.Text(4, text);
    return symbols++;
  };
  const auto with_labels = [&](const Labels& labels) {
    SeedMessage owner;
    for (const auto& [name, value] : labels.view()) {
      is_v2 ? owner.Number(1, symbol(name)).Number(1, symbol(value))
            : owner.Text(1, SeedMessage().Text(1, name).Text(2, value).bytes);
    }
    return owner;
  };
  if (is_v2) symbol("");
  for (const auto& [labels, series] : store.contents) {
    SeedMessage entry = with_labels(labels);
    for (const auto& [time, sample] : series.samples) {
      SeedMessage point =
          SeedMessage().Number(1, sample.value, remote::kWireFixed64).Number(2, time);
      if (is_v2) point.Number(3, sample.start_time);
      sample.histogram
          ? entry.Text(is_v2 ? 3 : 4, SeedHistogram(*sample.histogram, time, sample.start_time))
          : entry.Text(2, point.bytes);
    }
    for (const auto& [time, value, trace] : series.exemplars)
      entry.Text(is_v2 ? 4 : 3,
                 with_labels(trace).Number(2, value, remote::kWireFixed64).Number(3, time).bytes);
    if (is_v2) entry.Text(5, SeedMessage().Number(1, 3).Number(3, 1).Number(4, 2).bytes);
    request.Text(is_v2 ? 5 : 1, entry.bytes);
  }
  if (!is_v2) request.Text(3, SeedMessage().Number(1, 1).Text(2, "m0").Text(4, "Help.").bytes);
  return request.bytes;
}

std::string ZstdCompressed(std::string_view bytes) {
  std::string packed(ZSTD_compressBound(bytes.size()), '\0');
  packed.resize(ZSTD_compress(packed.data(), packed.size(), bytes.data(), bytes.size(), 1));
  return packed;
}

std::vector<std::string> WriteRequestSeeds() {
  std::vector<std::string> seeds;
  for (uint64_t seed = 0; seed < 40; ++seed) {
    const uint8_t version = seed % 2;
    const std::string request = SeedRequest(SeedStore(seed, 3, 1 + seed / 2 % 3), version != 0);
    remote::WriteDecoder decoder(kFuzzWriteLimits);
    const auto protocol =
        version != 0 ? remote::WriteProtocol::kVersion2 : remote::WriteProtocol::kVersion1;
    MR_CHECK(Require(decoder.DecodeMessage(request, protocol))->rejections.total() == 0);
    seeds.push_back(static_cast<char>(version) + request);
    if (seed < 6)
      seeds.push_back(static_cast<char>(version | kAsSnappy) + SnappyCompressed(request));
    if (seed < 2) seeds.push_back(static_cast<char>(version | kAsZstd) + ZstdCompressed(request));
  }
  return seeds;
}

}  // namespace

const FuzzTarget kWriteRequestTarget = {"write_request", FuzzWriteRequest, WriteRequestSeeds, true};

}  // namespace millrace
