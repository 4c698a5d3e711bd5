#include "remote/read/chunk_cutter.h"

#include "base/testing/status_matchers.h"
#include "remote/testing/read_client.h"

namespace millrace::remote {
namespace {

using ::testing::ElementsAre;

// The chunks of one series whose layers, from the oldest write to the newest, pass through Merge.
std::vector<ReplyChunk> CutLayers(const std::vector<storage::ModelSeries>& layers,
                                  size_t batch = 100, ChunkStarts starts = ChunkStarts::kDropped) {
  std::vector<storage::MergeInput> inputs;
  for (const storage::ModelSeries& layer : layers) {
    storage::ModelStore store;
    store["up"] = layer;
    store.max_batch_samples = batch;
    inputs.push_back({Must(store.Select({}, {}, {})), store.SampleRange()});
  }
  const auto list = Must(storage::Merge(std::move(inputs), storage::ResetHints::kDerived, {}));
  const auto iter = list->NewIterator();
  EXPECT_OK(iter->Seek(0));

  std::vector<ReplyChunk> chunks;
  const auto keep = [&](const codec::PromChunkView& chunk) {
    chunks.push_back(
        {chunk.encoding, chunk.bytes.size(), codec::DecodePromChunk(chunk.encoding, chunk.bytes)});
  };
  ChunkCutter cutter(starts);
  for (auto next = Must(iter->Next()); !next.empty(); next = Must(iter->Next())) {
    cutter.Append(next, keep);
  }
  cutter.Finish(keep);
  return chunks;
}

std::vector<size_t> ChunkLengths(const std::vector<ReplyChunk>& chunks) {
  std::vector<size_t> lengths;
  lengths.reserve(chunks.size());
  for (const ReplyChunk& chunk : chunks) lengths.push_back(chunk.samples.size());
  return lengths;
}

// At times 10, 20, 30 and so on.
storage::ModelSeries HistogramsInTurn(const std::vector<Histogram>& histograms) {
  storage::ModelSeries series;
  Timestamp time = 0;
  for (const Histogram& histogram : histograms) {
    series.samples[time += 10] = storage::HistogramSample(histogram);
  }
  return series;
}

std::vector<size_t> CutsOf(const std::vector<Histogram>& histograms) {
  return ChunkLengths(CutLayers({HistogramsInTurn(histograms)}));
}

template <typename Field>
Histogram Altered(Histogram histogram, Field Histogram::*field, std::type_identity_t<Field> value) {
  histogram.*field = std::move(value);
  return histogram;
}

Histogram GaugeOf(const std::vector<uint64_t>& counts, int32_t first = 0) {
  return Altered(HistogramOf(counts, first), &Histogram::reset_hint, ResetHint::kGauge);
}

TEST(ChunkCuts, AChangeOfValueTypeStartsAChunk) {
  const Histogram histogram = HistogramOf({1});
  storage::ModelSeries series =
      HistogramsInTurn({histogram, histogram, AsFloatHistogram(histogram)});
  series.samples[1] = series.samples[2] = series.samples[99] = storage::FloatSample(1);
  const std::vector<ReplyChunk> chunks = CutLayers({series});
  ASSERT_THAT(ChunkLengths(chunks), ElementsAre(2, 2, 1, 1));
  EXPECT_EQ(chunks[0].encoding, codec::PromEncoding::kXor);
  EXPECT_EQ(chunks[1].encoding, codec::PromEncoding::kHistogram);
  EXPECT_EQ(chunks[2].encoding, codec::PromEncoding::kFloatHistogram);
  EXPECT_EQ(chunks[3].encoding, codec::PromEncoding::kXor);
}

TEST(ChunkCuts, ADroppedStartTimestampStartsNoChunk) {
  storage::ModelSeries series = HistogramsInTurn({HistogramOf({1}), HistogramOf({2})});
  series.samples[1] = series.samples[2] = storage::FloatSample(1);
  series.samples[2].start_time = series.samples[20].start_time = 1;
  EXPECT_THAT(ChunkLengths(CutLayers({series}, /*batch=*/1)), ElementsAre(2, 2));
}

TEST(ChunkCuts, AChunkStartsWhereStartTimestampsBeginAndGoesOnWhereTheyEnd) {
  using enum codec::PromEncoding;
  const Histogram counts = HistogramOf({1});
  for (const auto& [sample, plain, with_starts] :
       {std::tuple{storage::FloatSample(1), kXor, kXor2},
        std::tuple{storage::HistogramSample(counts), kHistogram, kHistogramWithStarts},
        std::tuple{storage::HistogramSample(AsFloatHistogram(counts)), kFloatHistogram,
                   kFloatHistogramWithStarts}}) {
    storage::ModelSeries series;
    for (Timestamp time = 1; time <= 5; ++time) series.samples[time] = sample;
    series.samples[3].start_time = -7;
    for (const size_t batch : {1, 2, 100}) {
      const std::vector<ReplyChunk> chunks = CutLayers({series}, batch, ChunkStarts::kKept);
      ASSERT_THAT(ChunkLengths(chunks), ElementsAre(2, 3));
      EXPECT_EQ(chunks[0].encoding, plain);
      EXPECT_EQ(chunks[1].encoding, with_starts);
      EXPECT_EQ(chunks[1].samples[0].start, -7);
      EXPECT_EQ(chunks[1].samples[1].start, kNoStartTime);
    }
  }
}

TEST(ChunkCuts, AfterAFullChunkTheNextSamplePicksTheEncoding) {
  std::mt19937_64 random(1);
  storage::ModelSeries series;
  for (Timestamp time = 0; time < 200; ++time) series.samples[time].value = random();
  series.samples[0].start_time = -1;
  const std::vector<ReplyChunk> chunks = CutLayers({series}, 100, ChunkStarts::kKept);
  ASSERT_EQ(chunks.size(), 2);
  EXPECT_EQ(chunks[0].encoding, codec::PromEncoding::kXor2);
  EXPECT_GT(chunks[0].bytes, ChunkCutter::kFullFloatBytes);
  EXPECT_EQ(chunks[1].encoding, codec::PromEncoding::kXor);
}

TEST(ChunkCuts, AFloatChunkEndsOncePast1005BytesWhateverItsSamplesOrTime) {
  storage::ModelSeries series;
  for (Timestamp day = 0; day < 4000; ++day) series.samples[day * kDayMs] = storage::FloatSample(1);
  const std::vector<ReplyChunk> chunks = CutLayers({series});
  // Two samples take 15 bytes and a bit, and each later one two bits.
  ASSERT_THAT(ChunkLengths(chunks), ElementsAre(3962, 38));
  EXPECT_EQ(chunks[0].bytes, 1006);
}

TEST(ChunkCuts, OverlappingInOrderAndLateFloatsKeepToTheSizeLimit) {
  std::mt19937_64 random(1);
  storage::ModelSeries in_order;
  storage::ModelSeries late;
  std::vector<codec::PromSample> expected;
  for (Timestamp time = 0; time < 1000; ++time) {
    if (time % 20 != 0) in_order.samples[time].value = random();
    if (time % 10 == 0) late.samples[time].value = random();
    expected.push_back({time, (time % 10 == 0 ? late : in_order).samples[time].value});
  }
  const std::vector<ReplyChunk> chunks = CutLayers({in_order, late});
  std::vector<codec::PromSample> decoded;
  for (const ReplyChunk& chunk : chunks) {
    decoded.insert(decoded.end(), chunk.samples.begin(), chunk.samples.end());
    EXPECT_TRUE(chunk.bytes > 1005 || &chunk == &chunks.back());
    EXPECT_LE(chunk.bytes, 1024);
  }
  EXPECT_EQ(decoded, expected);
  EXPECT_EQ(ChunkLengths(CutLayers({in_order, late}, /*batch=*/1)), ChunkLengths(chunks));
}

TEST(ChunkCuts, OverlappingInOrderAndLateHistogramsKeepToTheSizeLimit) {
  storage::ModelSeries layers[2];
  for (uint64_t i = 0; i < 2000; ++i) {
    layers[i % 10 == 0 ? 1 : 0].samples[i] = storage::HistogramSample(HistogramOf({i, i * i, 7}));
  }
  const std::vector<ReplyChunk> chunks = CutLayers({layers[0], layers[1]});
  size_t samples = 0;
  for (const ReplyChunk& chunk : chunks) {
    samples += chunk.samples.size();
    EXPECT_TRUE(chunk.bytes > 1024 || &chunk == &chunks.back());
    EXPECT_LE(chunk.bytes, 1024 + 16);
  }
  EXPECT_EQ(samples, 2000);
}

TEST(ChunkCuts, AHistogramChunkNeedsOver10SamplesToEndBySize) {
  const Histogram wide = AsFloatHistogram(HistogramOf(std::vector<uint64_t>(200, 1)));
  EXPECT_THAT(CutsOf(std::vector<Histogram>(25, wide)), ElementsAre(11, 11, 3));
}

TEST(ChunkCuts, ACounterResetStartsAChunk) {
  const Histogram before = HistogramOf({5, 5});
  EXPECT_THAT(CutsOf({before, before, HistogramOf({1, 1})}), ElementsAre(2, 1));
  EXPECT_THAT(CutsOf({before, HistogramOf({4, 9})}), ElementsAre(1, 1));
  EXPECT_THAT(CutsOf({before, HistogramOf({20})}), ElementsAre(1, 1));
  EXPECT_THAT(CutsOf({Altered(before, &Histogram::zero_count, 1), before}), ElementsAre(1, 1));
  EXPECT_THAT(CutsOf({before, Altered(before, &Histogram::reset_hint, ResetHint::kReset), before}),
              ElementsAre(1, 2));
}

TEST(ChunkCuts, AnotherSchemaThresholdOrBoundsStartAChunk) {
  for (const Histogram& plain : {HistogramOf({1}), GaugeOf({1})}) {
    const Histogram custom = Altered(plain, &Histogram::schema, kCustomBucketsSchema);
    EXPECT_THAT(CutsOf({plain, plain, Altered(plain, &Histogram::schema, 1)}), ElementsAre(2, 1));
    EXPECT_THAT(CutsOf({plain, Altered(plain, &Histogram::zero_threshold, ToBits(0.5))}),
                ElementsAre(1, 1));
    EXPECT_THAT(CutsOf({custom, Altered(custom, &Histogram::custom_bounds, {ToBits(1)})}),
                ElementsAre(1, 1));
  }
}

TEST(ChunkCuts, ASwitchBetweenGaugeAndCounterStartsAChunkButAFallingGaugeDoesNot) {
  EXPECT_THAT(CutsOf({HistogramOf({1}), GaugeOf({5}), GaugeOf({2}, 3), HistogramOf({9})}),
              ElementsAre(1, 2, 1));
}

TEST(ChunkCuts, ALiveHistogramAfterAStaleOneStartsAChunk) {
  for (const Histogram& live : {HistogramOf({1}), GaugeOf({1})}) {
    const Histogram stale{.reset_hint = live.reset_hint, .sum = kStaleMarker};
    EXPECT_THAT(CutsOf({live, stale, stale, live}), ElementsAre(3, 1));
  }
}

TEST(ChunkCuts, NewBucketsStartNoChunk) {
  const std::vector<ReplyChunk> chunks =
      CutLayers({HistogramsInTurn({HistogramOf({1}), HistogramOf({2, 1, 3}, -1)})});
  ASSERT_THAT(ChunkLengths(chunks), ElementsAre(2));
  EXPECT_EQ(chunks[0].samples[0].histogram->positive, (Buckets{{{-1, 3}}, {0, 1, 0}}));
}

TEST(ChunkCuts, ALateHistogramCanAddACounterReset) {
  const storage::ModelSeries in_order = HistogramsInTurn({HistogramOf({1}), HistogramOf({2})});
  const storage::ModelSeries late{{{15, storage::HistogramSample(HistogramOf({9}))}}};
  EXPECT_THAT(ChunkLengths(CutLayers({in_order})), ElementsAre(2));
  EXPECT_THAT(ChunkLengths(CutLayers({in_order, late})), ElementsAre(2, 1));
}

TEST(ChunkCuts, ALateHistogramCanRemoveACounterReset) {
  const storage::ModelSeries in_order =
      HistogramsInTurn({HistogramOf({1}), HistogramOf({9}), HistogramOf({3})});
  const storage::ModelSeries late{{{20, storage::HistogramSample(HistogramOf({2}))}}};
  EXPECT_THAT(ChunkLengths(CutLayers({in_order})), ElementsAre(2, 1));
  EXPECT_THAT(ChunkLengths(CutLayers({in_order, late})), ElementsAre(3));
}

}  // namespace
}  // namespace millrace::remote
