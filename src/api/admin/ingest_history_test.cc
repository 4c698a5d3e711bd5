#include "api/admin/ingest_history.h"

#include <gtest/gtest.h>

namespace millrace::api {
namespace {

IngestReading ReadingAt(int64_t second, uint64_t samples) {
  return {std::chrono::steady_clock::time_point(std::chrono::seconds(second)),
          second * kSecondMs,
          {.samples = samples, .late_samples = samples / 10}};
}

TEST(IngestHistory, KeepsAPointForEachFiveSecondsOfAQuarterHour) {
  IngestHistory history;
  for (int second = 0; second <= 3600; ++second) history.Offer(ReadingAt(second, second * 100));

  const std::vector<IngestHistory::Point> points = history.points();
  ASSERT_EQ(points.size(), 180);
  EXPECT_EQ(points.front().time, 2705 * kSecondMs);
  EXPECT_EQ(points.back().time, 3600 * kSecondMs);
  EXPECT_EQ(points.back().rates.samples, 100);
  EXPECT_EQ(points.back().rates.late_samples, 10);
}

TEST(IngestHistory, RatesTheLastMinuteOrWhatThereIsOfIt) {
  IngestHistory history;
  history.Offer(ReadingAt(0, 0));
  EXPECT_EQ(history.LastMinute(ReadingAt(2, 1000)).samples, 500);

  for (int second = 5; second <= 100; second += 5) history.Offer(ReadingAt(second, 1000));
  EXPECT_EQ(history.LastMinute(ReadingAt(100, 1600)).samples, 10);
}

TEST(IngestHistory, WritesOnceAMinuteHaveASteadyRateUntilTheyStop) {
  IngestHistory history;
  for (int second = 0; second < 900; ++second) {
    const IngestReading now = ReadingAt(second, 6000 * std::min((second + 58) / 60, 10));
    history.Offer(now);
    const double rate = history.LastMinute(now).samples;
    if (second > 65 && second < 600) {
      EXPECT_NEAR(rate, 100, 10) << second;
    } else if (second > 620) {
      EXPECT_EQ(rate, 0) << second;
    }
  }
  EXPECT_EQ(history.points().at(50).rates.samples, 100);
}

}  // namespace
}  // namespace millrace::api
