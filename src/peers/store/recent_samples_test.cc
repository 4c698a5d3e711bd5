#include "peers/store/recent_samples.h"

#include <random>

#include <gtest/gtest.h>

namespace millrace::peers {
namespace {

TEST(RecentSamples, GrowsWithTheSeriesAndNeverMissesACorrection) {
  constexpr uint32_t kSeries = 400'000;
  std::mt19937_64 random(1);
  storage::WriteBatch batch;
  for (uint32_t series = 0; series < kSeries; ++series) {
    batch.keys.push_back({random(), random()});
    batch.rows.AddFloat(series, 0, 0);
  }
  RecentSamples recent(1 << 22);
  const auto count_revisits = [&](Timestamp time) {
    std::ranges::fill(batch.rows.times, time);
    return recent.FindRevisits(batch, time - kMinuteMs).size();
  };
  EXPECT_GT(count_revisits(kDayMs), 100) << "the first table is too small";
  EXPECT_EQ(count_revisits(kDayMs), kSeries);
  count_revisits(kDayMs + 1);
  EXPECT_LT(count_revisits(kDayMs + 2), 100);
}

}  // namespace
}  // namespace millrace::peers
