#include "base/testing/status_matchers.h"
#include "base/text.h"
#include "db/testing/test_db.h"

namespace millrace {
namespace {

TEST(Survey, OfHeadsBlocksAndTheirMergeSaysWhatReadingFinds) {
  constexpr TimeRange kAll = {TestDb::kStart - 3000, TestDb::kStart};
  size_t empty = 0;
  size_t plain = 0;
  size_t rich = 0;
  for (uint64_t seed = 0; seed < 10; ++seed) {
    std::mt19937_64 random(seed);
    const auto some_range = [&] {
      const Timestamp first = kAll.min + static_cast<int64_t>(random() % 3000);
      return TimeRange{first, first + (int64_t{1} << random() % 12)};
    };
    TestDb db;
    ASSERT_OK(db.Open());
    for (int step = 0; step < 5; ++step) {
      ModelStore written(RandomContents(random, 8, step % 2 == 0 ? kAll : some_range()));
      // Several chunks, of which only one has a start time, and which later writes replace.
      for (Timestamp time = kAll.min; step < 2 && time < kAll.max; ++time)
        written["long"].samples[time] = {.start_time = step == 0 && time % 3000 == 7 ? 1 : 0};
      ASSERT_OK(WriteAndWait(*db, written.contents).status);
      if (random() % 2 == 0) {
        ASSERT_OK(db->Flush());
      }
      if (step == 3) {
        ASSERT_OK(db->Delete({SelectorOf("m1")}, some_range()));
      }
      for (const TimeRange range : {TimeRange(), some_range(), some_range(), some_range()}) {
        const auto list = Must(db->Select({}, range, {.cache_samples = seed % 2 == 0}));
        const auto cursor = list->NewCursor();
        for (size_t i = 0; i < list->size(); ++i) {
          ASSERT_OK(cursor->Seek(i));
          const SampleKinds told = Must(cursor->Survey());
          ASSERT_OK(cursor->Seek(i));
          ASSERT_TRUE(told == Must(cursor->SeriesCursor::Survey()))
              << "seed " << seed << ", step " << step << ": " << FormatLabels(cursor->labels());
          ++(!told.any ? empty : told.histograms || told.start_times ? rich : plain);
        }
      }
    }
  }
  EXPECT_GT(std::min({empty, plain, rich}), 50U);
}

}  // namespace
}  // namespace millrace
