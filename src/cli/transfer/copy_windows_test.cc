#include "cli/transfer/copy_windows.h"

#include <random>
#include <set>

#include <gtest/gtest.h>

namespace millrace::cli {
namespace {

constexpr Timestamp kCopyNow = 1'800'000'000'000;

TEST(CopyWindows, CoverTheRangeOnceWhateverFailsAndCopyNoProbe) {
  for (uint64_t seed = 0; seed < 200; ++seed) {
    std::mt19937_64 random(seed);
    const auto some_time = [&] { return kCopyNow + kDayMs - Timestamp(random() % (99 * kDayMs)); };
    std::set<Timestamp> samples = {kMinTime, -1, 0, kMaxTime};
    for (int i = 0; i < 20; ++i) samples.insert(some_time());
    TimeRange range;
    if (seed % 2 == 0) range.min = some_time();
    if (seed % 3 == 0) range.max = std::max(range.min, some_time());
    const int64_t usual = 1 + random() % (6 * kHourMs);

    std::vector<TimeRange> passed;
    int requests = 0;
    for (CopyWindows windows(range, usual, kCopyNow); !windows.done(); ++requests) {
      const TimeRange window = windows.current();
      const auto first = samples.lower_bound(window.min);
      const bool has_samples = window.Contains(*first);
      if (has_samples && windows.is_probe()) {
        ASSERT_TRUE(windows.Narrow());
      } else if (!has_samples || random() % 4 != 0 || !windows.Narrow()) {
        if (has_samples && window.min >= 0 && window.min <= kCopyNow) {
          ASSERT_EQ(window.min / usual, window.max / usual) << seed;
        }
        ASSERT_EQ(window.min, passed.empty() ? range.min : passed.back().max + 1) << seed;
        passed.push_back(window);
        windows.Advance(has_samples);
      }
    }
    EXPECT_EQ(passed.back().max, range.max) << seed;
    EXPECT_LT(requests, 3000) << seed;
  }
}

TEST(CopyWindows, NarrowDownToASecondAndWidenAgain) {
  CopyWindows windows({0, kDayMs}, 8 * kSecondMs, kCopyNow);
  while (windows.Narrow()) {
  }
  EXPECT_EQ(windows.current(), (TimeRange{0, 999}));
  for (int i = 0; i < 24; ++i) windows.Advance(true);
  EXPECT_EQ(windows.current(), (TimeRange{56'000, 63'999}));
}

}  // namespace
}  // namespace millrace::cli
