#include "remote/write/write_decoder.h"

#include <snappy.h>
#include <zstd.h>

#include <map>
#include <random>

#include "base/testing/status_matchers.h"
#include "remote/testing/remote_v2.pb.h"
#include "remote/testing/write_oracle.h"

namespace millrace::remote {
namespace {

constexpr WriteProtocol kV1 = WriteProtocol::kVersion1;
constexpr WriteProtocol kV2 = WriteProtocol::kVersion2;
constexpr absl::StatusCode kInvalid = absl::StatusCode::kInvalidArgument;

oracle::WriteRequest RequestOfUp(int series) {
  oracle::WriteRequest request;
  for (int i = 0; i < series; ++i) {
    oracle::Series& entry = *request.add_series();
    entry.add_labels()->set_name("__name__");
    entry.mutable_labels(0)->set_value("up");
    entry.add_samples()->set_time(1000 + i);
  }
  return request;
}

oracle::v2::Request V2RequestOfUp() {
  oracle::v2::Request request;
  for (const char* symbol : {"", "__name__", "up"}) request.add_symbols(symbol);
  for (int i = 0; i < 2; ++i) {
    oracle::v2::Series& entry = *request.add_series();
    entry.add_label_refs(1);
    entry.add_label_refs(2);
    entry.add_samples()->set_time(1000 + i);
  }
  return request;
}

std::string ZstdOf(std::string_view message, bool with_size) {
  const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context(ZSTD_createCCtx(),
                                                                     ZSTD_freeCCtx);
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_contentSizeFlag, with_size ? 1 : 0);
  std::string packed(ZSTD_compressBound(message.size()), '\0');
  packed.resize(
      ZSTD_compress2(context.get(), packed.data(), packed.size(), message.data(), message.size()));
  return packed;
}

std::string SnappyOf(std::string_view message) {
  std::string packed;
  snappy::Compress(message.data(), message.size(), &packed);
  return packed;
}

TEST(WriteDecoder, AgreesWithLibprotobufOnAnyValidEncoding) {
  WriteDecoder decoder({});
  for (uint64_t seed = 0; seed < 600; ++seed) {
    std::mt19937_64 random(seed);
    const WriteProtocol protocol = seed % 2 == 0 ? kV1 : kV2;
    const std::string message =
        RandomWriteRequest(protocol, /*unusual_encoding=*/seed % 3 != 0, random);
    const storage::WriteBatch& batch = *Must(decoder.DecodeMessage(message, protocol));
    ASSERT_EQ(batch.rejections.Describe(), "") << "seed " << seed;
    ASSERT_EQ(ContentsOfBatch(batch), ContentsByLibprotobuf(message, protocol)) << "seed " << seed;
  }
}

TEST(WriteDecoder, AgreesWithLibprotobufOnLongSeriesWholeOrDamaged) {
  WriteDecoder decoder({});
  size_t accepted = 0;
  for (uint64_t seed = 0; seed < 200; ++seed) {
    std::mt19937_64 random(seed);
    oracle::WriteRequest request = RequestOfUp(1);
    for (size_t left = random() % 600; left > 0; --left) {
      oracle::Sample& sample = *request.mutable_series(0)->add_samples();
      sample.set_time(static_cast<int64_t>(random() >> (seed % 4 < 2 ? 23 : random() % 64)));
      sample.set_value(static_cast<double>(random() % 3));
    }
    const std::string whole = request.SerializeAsString();
    std::vector<char> message(whole.begin(), whole.end());  // So that ASan sees any overrun.
    const bool is_damaged = seed % 2 == 1 && message.size() > 100;
    if (is_damaged) message[30 + random() % (message.size() - 30)] = static_cast<char>(random());
    const auto batch = decoder.DecodeMessage({message.data(), message.size()}, kV1);
    if (is_damaged && !batch.ok()) continue;
    ASSERT_EQ(ContentsOfBatch(*Must(batch)),
              ContentsByLibprotobuf({message.begin(), message.end()}, kV1))
        << "seed " << seed;
    ++accepted;
  }
  EXPECT_GT(accepted, 120);
}

TEST(WriteDecoder, GivesOneKeyOnlyToEqualLabels) {
  WriteDecoder decoder({});
  std::map<std::pair<uint64_t, uint64_t>, std::string> seen;
  size_t series = 0;
  std::vector<LabelView> labels;
  for (uint64_t seed = 0; seed < 200; ++seed) {
    std::mt19937_64 random(seed);
    const WriteProtocol protocol = seed % 2 == 0 ? kV1 : kV2;
    const std::string message = RandomWriteRequest(protocol, /*unusual_encoding=*/false, random);
    const storage::WriteBatch& batch = *Must(decoder.DecodeMessage(message, protocol));
    for (uint32_t i = 0; i < batch.keys.size(); ++i, ++series) {
      ASSERT_OK(batch.labels->ReadLabels(i, labels));
      const auto entry =
          seen.try_emplace({batch.keys[i].low, batch.keys[i].high}, FormatLabels(labels)).first;
      ASSERT_EQ(entry->second, FormatLabels(labels));
    }
  }
  EXPECT_LT(seen.size(), series * 3 / 4) << "series that come again must keep their keys";
}

// Long enough for both versions' shortcuts, with references of one byte and of two.
std::string PlainRequest(WriteProtocol protocol) {
  if (protocol == kV1) return RequestOfUp(4).SerializeAsString();
  oracle::v2::Request symbols = V2RequestOfUp();
  symbols.clear_series();
  for (int i = 0; i < 130; ++i) symbols.add_symbols(std::to_string(i));
  oracle::v2::Request series;
  for (int i = 0; i < 24; ++i) {
    oracle::v2::Series& entry = *series.add_series();
    for (const int ref : {1, 2, 3, 109 + i}) entry.add_label_refs(ref);
    entry.add_samples()->set_time(1000 + i);
    entry.mutable_samples(0)->set_value(i % 2);
    if (i % 3 == 0) entry.mutable_metadata()->set_help_ref(2);
  }
  return symbols.SerializeAsString() + series.SerializeAsString();
}

TEST(WriteDecoder, GivesASeriesOneKeyWithAndWithoutTheShortcut) {
  for (const WriteProtocol protocol : {kV1, kV2}) {
    WriteDecoder decoder({});
    const std::string once = PlainRequest(protocol);
    const std::string twice = once + once;
    const storage::WriteBatch& batch = *Must(decoder.DecodeMessage(twice, protocol));
    EXPECT_EQ(ContentsOfBatch(batch), ContentsByLibprotobuf(twice, protocol));
    EXPECT_EQ(batch.keys[batch.keys.size() / 2 - 1], batch.keys.back());
  }
}

TEST(WriteDecoder, RefusesADamagedMessageUnlessLibprotobufReadsTheSame) {
  WriteDecoder decoder({});
  std::vector<LabelView> labels;
  size_t refused = 0;
  for (uint64_t seed = 0; seed < 6000; ++seed) {
    std::mt19937_64 random(seed);
    const WriteProtocol protocol = seed % 2 == 0 ? kV1 : kV2;
    std::string damaged = PlainRequest(protocol);
    damaged[random() % damaged.size()] =
        static_cast<char>(random() % 2 == 0 ? random() : random() % 32);
    const std::vector<char> exact(damaged.begin(),
                                  damaged.end());  // So that ASan sees any overrun.
    const absl::StatusOr<storage::WriteBatch*> batch =
        decoder.DecodeMessage({exact.data(), exact.size()}, protocol);
    bool accepted = batch.ok() && (*batch)->rejections.total() == 0;
    for (uint32_t i = 0; accepted && i < (*batch)->keys.size(); ++i) {
      accepted = (*batch)->labels->ReadLabels(i, labels).ok();
      // The oracle files a series' metadata under its first label.
      accepted &= protocol == kV1 || !LabelValue(labels, kMetricNameLabel).empty();
    }
    refused += accepted ? 0 : 1;
    if (!accepted) continue;
    ASSERT_EQ(ContentsOfBatch(**batch), ContentsByLibprotobuf(damaged, protocol))
        << "seed " << seed;
  }
  EXPECT_GT(refused, 500);
}

TEST(WriteDecoder, ExpandsSnappyAndZstd) {
  WriteDecoder decoder({});
  const std::string message = RequestOfUp(20'000).SerializeAsString();
  EXPECT_EQ(Must(decoder.Decode(SnappyOf(message), BodyEncoding::kSnappy, kV1))->rows.size(),
            20'000);
  for (const std::string& body :
       {ZstdOf(message, true), ZstdOf(message, false),
        ZstdOf(message.substr(0, 9), true) + ZstdOf(message.substr(9), true)}) {
    EXPECT_EQ(Must(decoder.Decode(body, BodyEncoding::kZstd, kV1))->rows.size(), 20'000);
    EXPECT_THAT(decoder.Decode(body.substr(0, body.size() - 1), BodyEncoding::kZstd, kV1).status(),
                FailsWith(kInvalid, "broken zstd"));
  }
  EXPECT_THAT(decoder.Decode(message, BodyEncoding::kSnappy, kV1).status(),
              FailsWith(kInvalid, "broken snappy"));
}

TEST(WriteDecoder, HoldsTheDecodedSizeToItsLimit) {
  const std::string message = RequestOfUp(100).SerializeAsString();
  WriteDecoder enough({.max_decoded_bytes = message.size()});
  WriteDecoder one_short({.max_decoded_bytes = message.size() - 1});
  for (const auto& [body, encoding] : {std::pair(SnappyOf(message), BodyEncoding::kSnappy),
                                       std::pair(ZstdOf(message, true), BodyEncoding::kZstd),
                                       std::pair(ZstdOf(message, false), BodyEncoding::kZstd)}) {
    EXPECT_OK(enough.Decode(body, encoding, kV1));
    EXPECT_THAT(one_short.Decode(body, encoding, kV1).status(),
                FailsWith(absl::StatusCode::kOutOfRange, "--write.max-request-bytes"));
  }
}

TEST(WriteDecoder, RefusesWhatNoHeadCouldHoldWhateverItsLimit) {
  const std::string_view snappy_of_2_gib = "\x80\x80\x80\x80\x08";
  EXPECT_THAT(WriteDecoder({.max_decoded_bytes = size_t{4} << 30})
                  .Decode(snappy_of_2_gib, BodyEncoding::kSnappy, kV1)
                  .status(),
              FailsWith(absl::StatusCode::kOutOfRange, "--write.max-request-bytes"));
}

TEST(WriteDecoder, HoldsTheTextThatSymbolsStandForToTheLimit) {
  oracle::v2::Request request = V2RequestOfUp();
  request.set_symbols(2, std::string(600, 'x'));
  EXPECT_THAT(WriteDecoder({.max_decoded_bytes = 1000})
                  .DecodeMessage(request.SerializeAsString(), kV2)
                  .status(),
              FailsWith(absl::StatusCode::kOutOfRange, "--write.max-request-bytes"));
}

TEST(WriteDecoder, HoldsEmptyRowsToOneForEightBytesOfTheLimit) {
  WriteDecoder decoder({.max_decoded_bytes = 800});
  oracle::WriteRequest request = RequestOfUp(1);
  oracle::Series& series = *request.mutable_series(0);
  for (int i = 0; i < 33; ++i) {
    series.add_samples();
    series.add_histograms();
    series.add_exemplars();
  }
  EXPECT_OK(decoder.DecodeMessage(request.SerializeAsString(), kV1));
  series.add_exemplars();
  EXPECT_THAT(decoder.DecodeMessage(request.SerializeAsString(), kV1).status(),
              FailsWith(absl::StatusCode::kOutOfRange, "limit of 100 samples"));
}

TEST(WriteDecoder, RefusesABodyOfTheOtherVersion) {
  WriteDecoder decoder({});
  EXPECT_THAT(decoder.DecodeMessage(RequestOfUp(1).SerializeAsString(), kV2).status(),
              FailsWith(kInvalid, "is remote write 1.0"));
  EXPECT_THAT(decoder.DecodeMessage(V2RequestOfUp().SerializeAsString(), kV1).status(),
              FailsWith(kInvalid, "is remote write 2.0"));
}

TEST(WriteDecoder, RefusesOnlyThePartThatIsBad) {
  struct Case {
    void (*spoil)(oracle::v2::Series&);
    const char* said;
    size_t rows;
  };
  const Case cases[] = {
      {[](auto& s) { s.set_label_refs(1, 3); }, "series number 1: symbol reference 3 is past", 1},
      {[](auto& s) { s.add_label_refs(1); },
       "series number 1: the number of label symbol references is odd", 1},
      {[](auto& s) { s.add_exemplars()->add_label_refs(9); },
       "series up: invalid exemplar: symbol reference 9", 2},
      {[](auto& s) { s.mutable_metadata()->set_help_ref(9); },
       "series up: invalid metadata: symbol reference 9", 2},
      {[](auto& s) { s.add_histograms()->set_count_int(1); },
       "series up: invalid histogram: the buckets hold 0", 2},
      {[](auto& s) { s.add_histograms()->add_positive_counts(1); },
       "mixes integer and float counts", 2},
      {[](auto& s) { s.add_histograms()->set_reset_hint(4); }, "reset hint 4", 2},
  };
  WriteDecoder decoder({});
  for (const Case& bad : cases) {
    oracle::v2::Request request = V2RequestOfUp();
    bad.spoil(*request.mutable_series(0));
    const std::string message = request.SerializeAsString();
    const storage::WriteBatch& batch = *Must(decoder.DecodeMessage(message, kV2));
    EXPECT_THAT(batch.rejections.Describe(), testing::HasSubstr(bad.said));
    EXPECT_EQ(batch.rows.size(), bad.rows) << bad.said;
  }
}

TEST(WriteDecoder, FilesAClassicHistogramsMetadataUnderItsFamily) {
  oracle::v2::Request request = V2RequestOfUp();
  request.set_symbols(2, "latency_bucket");
  for (oracle::v2::Series& series : *request.mutable_series())
    series.mutable_metadata()->set_type(3);
  const std::string message = request.SerializeAsString();
  WriteDecoder decoder({});
  const storage::WriteBatch& batch = *Must(decoder.DecodeMessage(message, kV2));
  ASSERT_EQ(batch.metadata.size(), 1);
  EXPECT_EQ(batch.metadata[0].family, "latency");
}

}  // namespace
}  // namespace millrace::remote
