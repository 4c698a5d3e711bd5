#include "codec/prometheus/decoder.h"

#include <bitset>

#include <absl/strings/escaping.h>
#include <gtest/gtest.h>

#include "base/text.h"
#include "codec/prometheus/histogram.h"
#include "codec/prometheus/xor.h"
#include "codec/prometheus/xor2.h"
#include "codec/testing/prom_decoder.h"
#include "model/testing/sample_values.h"

namespace millrace::codec {
namespace {

// Bytes from a string of ones and zeros, padded to whole bytes. Spaces are ignored.
std::string BytesOfBits(std::string bits) {
  std::erase(bits, ' ');
  bits.resize(BytesForBits(bits.size()) * 8, '0');
  std::string bytes;
  for (size_t i = 0; i < bits.size(); i += 8) {
    bytes += static_cast<char>(std::stoi(bits.substr(i, 8), nullptr, 2));
  }
  return bytes;
}

std::string BitsOfFloat(double value) { return std::bitset<64>(ToBits(value)).to_string(); }

// One chunk, in the encoding that the first sample calls for.
std::pair<PromEncoding, std::string> EncodeAsOneChunk(const std::vector<PromSample>& samples) {
  XorChunkEncoder floats(1 << 20);
  Xor2ChunkEncoder with_starts(1 << 20);
  HistogramChunkEncoder histograms(1 << 20, 10);
  for (const auto& [time, value, histogram, start] : samples) {
    if (histogram.has_value()) {
      histograms.Add(time, *histogram, start);
    } else if (samples.front().start == kNoStartTime) {
      floats.Append({&time, 1}, {&value, 1});
    } else {
      with_starts.Append({&time, 1}, {&value, 1}, {&start, 1});
    }
  }
  const PromChunkView chunk = !floats.empty()        ? floats.Take()
                              : !with_starts.empty() ? with_starts.Take()
                                                     : histograms.Take();
  return {chunk.encoding, std::string(chunk.bytes)};
}

void ExpectBothWays(const std::vector<PromSample>& samples, PromEncoding encoding,
                    const std::string& bytes) {
  EXPECT_EQ(DecodePromChunk(encoding, bytes), samples);
  EXPECT_EQ(EncodeAsOneChunk(samples), std::pair(encoding, bytes));
}

// Samples for each encoding, with start timestamps that stay, move along, or jump.
std::vector<PromSample> RandomChunkSamples(std::mt19937_64& random, size_t most) {
  const bool with_starts = random() % 3 != 0;
  const uint64_t start_changes_in = uint64_t{1} << random() % 10;
  PromSample sample{.time = -1'000'000, .start = with_starts ? -2'000'000 : kNoStartTime};
  if (random() % 2 == 0) {
    sample.histogram = HistogramOf({1, 2});
    if (random() % 2 == 0) sample.histogram = AsFloatHistogram(*sample.histogram);
    sample.histogram->reset_hint = ResetHint::kGauge;
  }
  std::vector<PromSample> samples;
  int64_t step = int64_t{1} << 34;
  for (size_t left = 1 + random() % most; left > 0; --left) {
    if (random() % 3 == 0) {
      const FloatBits value = AwkwardFloat(random);
      (sample.histogram ? sample.histogram->sum : sample.value) =
          sample.histogram && value == kStaleMarker ? 0 : value;
    }
    samples.push_back(sample);
    const auto change = static_cast<int64_t>((1U << random() % 22) + random() % 3) - 1;
    if (random() % 4 == 0) step += random() % 2 == 0 ? change : -change;
    sample.time += step;
    if (with_starts && random() % start_changes_in == 0) {
      const Timestamp starts[] = {kNoStartTime, kMinTime, sample.time - change, sample.time - step};
      sample.start = starts[random() % 4];
    }
  }
  return samples;
}

// These bytes are what Prometheus 3.14's encoder gives for the same samples.
TEST(Xor2Chunk, HasTheSameBytesAsInPrometheus) {
  ExpectBothWays(
      {{-5, ToBits(1), {}, -100},
       {1000, ToBits(1.5), {}, -100},
       {2005, ToBits(1.5), {}, -100},
       {3010, ToBits(1), {}, 2005},
       {4015, kStaleMarker, {}, 3010},
       {5020, ToBits(-0.1), {}, kNoStartTime},
       {10'120, ToBits(-0.1), {}, kNoStartTime},
       {20'000, kStaleMarker, {}, 5},
       {700'000, ToBits(3), {}, 5},
       {kMaxTime, ToBits(1), {}, 5}},
      PromEncoding::kXor2,
      absl::HexStringToBytes(
          "000a83093ff0000000000000be01ed07cc0697d41fc024cccccccccccdf80fafcfff78fb7804ab3f"
          "c09f3f8000000000028e6a2ffb199999999999bf04d31e7fffffffffeaf15f9ffe0000000000007e0530200"
          "0"));
}

// The format document calls the first start timestamp a plain varint. Prometheus's code stores its
// distance from the sample, as do these two chunks.
TEST(HistogramChunkWithStarts, FollowsTheFormatDocument) {
  std::vector<PromSample> samples;
  for (const uint64_t i : {0, 1, 2, 3}) {
    Histogram histogram = HistogramOf({1, 2 + i}, -1);
    histogram.sum = ToBits(2);
    if (i > 0) histogram.reset_hint = ResetHint::kNoReset;
    samples.push_back({static_cast<Timestamp>(10 + 10 * i), 0, histogram, i < 2 ? 4 : 17});
  }
  const std::string after_hint =
      Cat("00000000000100 1 0000010",           // Four samples; later starts from the third.
          "00000000 0 10 001 10 010 10 111 0",  // Threshold, schema, one span, no span.
          "110 001010 10 011 0", BitsOfFloat(2), "10 001 10 001 00001100",  // Start 10 - 6.
          "110 001010 10 001 0 0 0 10 001",                                 // No start.
          "0 0 0 0 0 0 10 011",                                             // Start 20 - 3.
          "0 0 0 0 0 0 110 001010");                                        // Start 30 - (3 + 10).
  ExpectBothWays(samples, PromEncoding::kHistogramWithStarts, BytesOfBits("00" + after_hint));

  std::vector<ResetHint> hints;
  const auto note_hint = [&](const PromSamplesView& view) {
    hints.push_back(view.histograms[0].reset_hint);
    return absl::OkStatus();
  };
  EXPECT_TRUE(
      PromChunkDecoder()
          .Decode(PromEncoding::kHistogramWithStarts, BytesOfBits("10" + after_hint), note_hint)
          .ok());
  using enum ResetHint;
  EXPECT_EQ(hints, (std::vector{kReset, kNoReset, kNoReset, kNoReset}));
}

TEST(FloatHistogramChunkWithStarts, FollowsTheFormatDocument) {
  Histogram first = AsFloatHistogram(HistogramOf({2}));
  first.reset_hint = ResetHint::kGauge;
  first.sum = ToBits(2);
  Histogram second = first;
  second.sum = ToBits(3);
  ExpectBothWays(
      {{10, 0, first, 12}, {20, 0, second, kNoStartTime}}, PromEncoding::kFloatHistogramWithStarts,
      BytesOfBits(Cat("11 00000000000010 1 0000001", "00000000 0 10 001 10 001 0 0", "110 001010",
                      BitsOfFloat(2), BitsOfFloat(0), BitsOfFloat(2), BitsOfFloat(2),
                      "00000011",                                          // Start 10 + 2.
                      "110 001010 0 0 11 01100 000001 1 0 110 001010")));  // Start 10 - 10.
}

TEST(HistogramChunkWithStarts, HoldsAtMost16383Samples) {
  HistogramChunkEncoder encoder(1 << 20, 10);
  for (Timestamp time = 0; time < 16'390; ++time) {
    encoder.Add(time, {.reset_hint = ResetHint::kGauge}, -1);
  }
  EXPECT_TRUE(encoder.HasFullChunk());
  const PromChunkView chunk = encoder.Take();
  EXPECT_EQ(PromChunkSamples(chunk.encoding, chunk.bytes), 16'383);
}

TEST(PromChunkDecoder, GivesBackEveryBitInEveryEncoding) {
  for (uint64_t seed = 0; seed < 150; ++seed) {
    std::mt19937_64 random(seed);
    const std::vector<PromSample> samples = RandomChunkSamples(random, 300);
    const auto [encoding, bytes] = EncodeAsOneChunk(samples);
    ASSERT_EQ(DecodePromChunk(encoding, bytes), samples) << "seed " << seed;
  }
}

TEST(PromChunkDecoder, RefusesAChunkThatIsCutShortAndSurvivesAnyDamage) {
  PromChunkDecoder decoder;
  // The copy ends where its memory does, so a sanitizer sees a read past it.
  const auto decode = [&](PromEncoding encoding, std::string_view bytes) {
    const std::vector<char> copy(bytes.begin(), bytes.end());
    return decoder.Decode(encoding, {copy.data(), copy.size()},
                          [](const PromSamplesView& /*view*/) { return absl::OkStatus(); });
  };
  for (uint64_t seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(Cat("seed ", seed));
    std::mt19937_64 random(seed);
    const auto [encoding, bytes] = EncodeAsOneChunk(RandomChunkSamples(random, 8));
    for (size_t size = 0; size < bytes.size(); ++size) {
      ASSERT_TRUE(absl::IsDataLoss(decode(encoding, bytes.substr(0, size)))) << size;
      std::string damaged = bytes;
      damaged[size] = static_cast<char>(random());
      const absl::Status status = decode(static_cast<PromEncoding>(1 + random() % 6), damaged);
      ASSERT_TRUE(status.ok() || absl::IsDataLoss(status));
    }
  }
  EXPECT_EQ(decode(PromEncoding{7}, "abc").message(), "the chunk has the unknown encoding 7");
  const std::string endless_spans =
      Cat("00000000 00000001 00000000 00000000 0", std::string(72, '1'));
  EXPECT_EQ(decode(PromEncoding::kHistogram, BytesOfBits(endless_spans)).message(),
            "the chunk has a broken bucket layout");
}

}  // namespace
}  // namespace millrace::codec
