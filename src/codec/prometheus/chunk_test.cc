#include <numeric>

#include <absl/strings/escaping.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/text.h"
#include "codec/prometheus/histogram.h"
#include "codec/prometheus/xor.h"
#include "codec/testing/prom_decoder.h"
#include "model/testing/sample_values.h"

namespace millrace::codec {
namespace {

std::string ChunkHex(const PromChunkView& chunk) {
  return absl::BytesToHexString(ToAbsl(chunk.bytes));
}

std::vector<PromSample> SamplesIn(const PromChunkView& chunk) {
  std::vector<PromSample> samples = DecodePromChunk(chunk.encoding, chunk.bytes);
  EXPECT_EQ(chunk.range, (TimeRange{samples.front().time, samples.back().time}));
  return samples;
}

// Steps that repeat, or change by amounts at the edges of each field width.
std::vector<Timestamp> EdgyTimes(std::mt19937_64& random, size_t count) {
  constexpr unsigned kWidths[] = {3, 6, 9, 12, 14, 17, 18, 20, 25};
  std::vector<Timestamp> times = {random() % 2 == 0 ? kMinTime : 1'700'000'000'000};
  int64_t step = int64_t{1} << 34;
  while (times.size() < count) {
    if (random() % 4 == 0) {
      const auto change = static_cast<int64_t>((1U << (kWidths[random() % 9] - 1)) + random() % 3);
      step += random() % 2 == 0 ? change - 1 : 1 - change;
    }
    times.push_back(times.back() + step);
  }
  if (random() % 2 == 0) times.back() = kMaxTime;
  return times;
}

Histogram Hinted(Histogram histogram, ResetHint hint) {
  histogram.reset_hint = hint;
  return histogram;
}

// The golden bytes in this file are what Prometheus 3's encoders give for the same samples.
TEST(XorChunk, HasTheSameBytesAsInPrometheus) {
  const std::vector<Timestamp> times = {-5, 1000, 2005, 3010, 13'000, 100'000, 700'000, kMaxTime};
  const std::vector<FloatBits> values = {ToBits(1),    ToBits(1.5),  ToBits(1.5),  ToBits(1),
                                         ToBits(-0.1), kStaleMarker, ToBits(-0.0), 1};
  XorChunkEncoder encoder(1005);
  ASSERT_EQ(encoder.Append(times, values), 8);
  EXPECT_EQ(ChunkHex(encoder.Take()),
            "0008093ff0000000000000ed07d80c5c2319c1fc024cccccccccccde12cd2b01266666666666673e"
            "9f45ffe0000000000007dffffffffffb0a77f0010000000000000002");
}

TEST(XorChunk, KeepsEveryBitAndStopsAtTheFirstSamplePastItsSize) {
  for (uint64_t seed = 0; seed < 150; ++seed) {
    SCOPED_TRACE(Cat("seed ", seed));
    std::mt19937_64 random(seed);
    const std::vector<Timestamp> times = EdgyTimes(random, 1 + random() % 400);
    std::vector<FloatBits> values = {AwkwardFloat(random)};
    while (values.size() < times.size()) {
      values.push_back(random() % (1 + seed % 20) == 0 ? AwkwardFloat(random) : values.back());
    }
    const size_t full_bytes = random() % 300;
    XorChunkEncoder encoder(full_bytes);
    for (size_t first = 0, next = 0; first < times.size(); first = next) {
      for (size_t taken = 1; taken > 0; next += taken) {
        const size_t count = std::min<size_t>(1 + random() % 70, times.size() - next);
        taken = encoder.Append(std::span(times).subspan(next, count),
                               std::span(values).subspan(next, count));
      }
      const PromChunkView chunk = encoder.Take();
      std::vector<PromSample> expected;
      for (size_t i = first; i < next; ++i) expected.push_back({times[i], values[i]});
      ASSERT_EQ(SamplesIn(chunk), expected);
      ASSERT_TRUE(next == times.size() || chunk.bytes.size() > full_bytes);

      XorChunkEncoder all_but_last(10'000);
      if (all_but_last.Append(std::span(times).subspan(first, next - first - 1),
                              std::span(values).subspan(first)) > 0) {
        ASSERT_LE(all_but_last.Take().bytes.size(), full_bytes);
      }
    }
  }
}

TEST(PromChunk, HoldsAtMost65535Samples) {
  std::vector<Timestamp> times(65'540);
  std::iota(times.begin(), times.end(), 0);
  XorChunkEncoder floats(1 << 20);
  EXPECT_EQ(floats.Append(times, std::vector<FloatBits>(times.size())), 65'535);
  EXPECT_EQ(SamplesIn(floats.Take()).size(), 65'535);

  HistogramChunkEncoder histograms(1 << 20, 10);
  for (const Timestamp time : times) histograms.Add(time, {.reset_hint = ResetHint::kGauge});
  EXPECT_TRUE(histograms.HasFullChunk());
  EXPECT_EQ(histograms.Take().range, (TimeRange{0, 65'534}));
  EXPECT_EQ(histograms.Take().range, (TimeRange{65'535, 65'539}));
}

TEST(HistogramChunk, HasTheSameBytesAsInPrometheus) {
  Histogram first = HistogramOf({1, 2}, -1);
  Histogram second = Hinted(HistogramOf({4, 300, 0, 7}, -1), ResetHint::kNoReset);
  first.zero_threshold = second.zero_threshold = ToBits(0x1p-128);
  HistogramChunkEncoder encoder(1024, 10);
  encoder.Add(1000, first);
  encoder.Add(2000, second);
  encoder.Add(3001, {.reset_hint = ResetHint::kNoReset, .sum = kStaleMarker});
  EXPECT_EQ(ChunkHex(encoder.Take()),
            "00030074469778fa2640120000000000008c6cf1f4784d1a4cde59f849fddad87898bdfe34a00000"
            "000008");
}

TEST(FloatHistogramChunk, HasTheSameBytesAsInPrometheus) {
  HistogramChunkEncoder encoder(1024, 10);
  for (const uint64_t count : {5, 3}) {
    Histogram gauge = AsFloatHistogram(Hinted(HistogramOf({count, 2}), ResetHint::kGauge));
    gauge.schema = kCustomBucketsSchema;
    gauge.custom_bounds = {ToBits(-1), ToBits(0.25)};
    encoder.Add(count == 5 ? 1000 : 2000, gauge);
  }
  EXPECT_EQ(ChunkHex(encoder.Take()),
            "0002c000ee5c64497fe0000000000001cfbf1f4200e0000000000000000000000000000201280000"
            "0000000200a000000000000200000000000000078fa36036a1bbd61f00");
}

TEST(HistogramChunk, CarriesItsFirstHintInItsHeader) {
  using enum ResetHint;
  for (const auto& [hint, flags] : {std::pair{kUnknown, 0x00}, std::pair{kReset, 0x80},
                                    std::pair{kNoReset, 0x40}, std::pair{kGauge, 0xc0}}) {
    HistogramChunkEncoder encoder(1024, 10);
    encoder.Add(1, {.reset_hint = hint});
    EXPECT_EQ(static_cast<uint8_t>(encoder.Take().bytes[2]), flags);
  }
}

TEST(HistogramChunk, BridgesBucketsThatAreTooFarApartForOneOffset) {
  HistogramChunkEncoder encoder(1024, 10);
  encoder.Add(1, Hinted(HistogramOf({1}, -2'000'000'000), ResetHint::kGauge));
  encoder.Add(2, Hinted(HistogramOf({2}, 2'000'000'000), ResetHint::kGauge));
  const Buckets last = SamplesIn(encoder.Take()).back().histogram->positive;
  EXPECT_EQ(last, (Buckets{{{-2'000'000'000, 1}, {2'147'483'647, 0}, {1'852'516'352, 1}}, {0, 2}}));
}

TEST(HistogramChunk, KeepsEveryCount) {
  for (uint64_t seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(Cat("seed ", seed));
    std::mt19937_64 random(seed);
    HistogramChunkEncoder encoder(random() % 600, random() % 5);
    std::vector<PromSample> expected;
    std::vector<PromSample> decoded;
    const auto take = [&] {
      for (PromSample& sample : SamplesIn(encoder.Take())) {
        decoded.push_back({sample.time, 0, ChunkEssence(*sample.histogram)});
      }
    };
    Histogram histogram = RandomHistogram(random);
    for (const Timestamp time : EdgyTimes(random, 100)) {
      histogram = NextHistogram(histogram, random);
      if (histogram.reset_hint != ResetHint::kGauge) histogram.reset_hint = ResetHint::kNoReset;
      if (!encoder.Accepts(histogram)) {
        while (!encoder.empty()) take();
      }
      encoder.Add(time, histogram);
      while (encoder.HasFullChunk()) take();
      expected.push_back({time, 0, ChunkEssence(histogram)});
    }
    while (!encoder.empty()) take();
    ASSERT_EQ(decoded, expected);
  }
}

}  // namespace
}  // namespace millrace::codec
