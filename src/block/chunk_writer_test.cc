#include <random>

#include "base/text.h"
#include "block/testing/test_block.h"

namespace millrace::block {
namespace {

// Histograms whose buckets mostly rise together, each 15 seconds.
storage::ModelStore ModelOfBuckets(int histograms, int buckets, int64_t scrapes) {
  std::mt19937_64 random(1);
  storage::ModelStore model;
  for (int histogram = 0; histogram < histograms; ++histogram) {
    std::vector<storage::ModelSeries*> series;
    series.reserve(buckets);
    for (int le = 0; le < buckets; ++le)
      series.push_back(&model[Cat("m_bucket{id=\"", histogram, "\",le=\"", le, "\"}")]);
    std::vector<double> counts(buckets);
    for (int64_t scrape = 0; scrape < scrapes; ++scrape) {
      uint64_t step = random() % 60'000;
      for (int le = 0; le < buckets; ++le) {
        step += random() % 40 == 0;
        series[le]->samples[1 + scrape * 15'000] = storage::FloatSample(counts[le] += step);
      }
    }
  }
  return model;
}

TEST(ChunkWriter, CodesBucketsAgainstEachOtherAndReadsEachFromOnePage) {
  const storage::ModelStore model = ModelOfBuckets(/*histograms=*/60, /*buckets=*/5, 400);
  TestBlock block;
  const uint64_t bytes = Must(block.Write(model)).bytes;
  EXPECT_GT(bytes, 60 * 400 * 2);
  EXPECT_LT(bytes, 60 * 400 * 3);
  ExpectSameRead(*block.Open(), model);
  ExpectSameRead(*block.Open(), model, SelectorOf(R"({le="4"})"), {kHourMs, 2 * kHourMs});
  EXPECT_LT(block.BytesReadBy(R"({id="9",le="4"})", {}), bytes / 2);
}

// The series of several chunks lie across the ends of pages, where relatives are out of reach.
TEST(ChunkWriter, GivesTheEdgesOfWindowsFromRelatedChunks) {
  const storage::ModelStore model = ModelOfBuckets(/*histograms=*/8, /*buckets=*/3, 4000);
  TestBlock block;
  ASSERT_OK(block.Write(model));
  EXPECT_LT(block.BytesWithoutSummaries(), 8 * 4000 * 4);
  ExpectSameRead(*block.Open(), model);
  constexpr int64_t kOdd = 7 * kMinuteMs;
  const storage::Folding folding = {storage::FoldKind::kCounter, 4 * kHourMs + kOdd,
                                    16 * kHourMs + kOdd, 4 * kHourMs, 4 * kHourMs};
  uint64_t hidden = 0;
  const storage::StoreContents folded = Must(ReadFolded(*block.Open(), folding, hidden));
  EXPECT_GT(hidden, 0);
  for (const auto& [labels, series] : folded) {
    for (const auto& [time, sample] : series.samples)
      ASSERT_EQ(sample, model.contents.at(labels).samples.at(time));
  }
}

TEST(ChunkWriter, CompressesNoiseThatSeriesRepeat) {
  std::mt19937_64 random(1);
  storage::ModelStore model;
  for (int id = 0; id < 40; ++id) {
    storage::ModelSeries& series = model[Cat("m{id=\"", id, "\",replica=\"a\"}")];
    for (Timestamp time = 0; time < 400; ++time) series.samples[time] = {.value = random()};
    model[Cat("m{id=\"", id, "\",replica=\"b\"}")] = series;
  }
  TestBlock block;
  EXPECT_LT(Must(block.Write(model)).bytes, 40 * 400 * 10);
  ExpectSameRead(*block.Open(), model);
}

}  // namespace
}  // namespace millrace::block
