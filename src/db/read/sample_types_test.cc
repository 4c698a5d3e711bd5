#include "base/testing/status_matchers.h"
#include "base/text.h"
#include "db/testing/test_db.h"

namespace millrace::db {
namespace {

TEST(ReadSampleTypes, OfHeadsBlocksAndTheirMergeSaysWhatReadingFinds) {
  constexpr TimeRange kAll = {TestDb::kStart - 3000, TestDb::kStart};
  size_t empty = 0;
  size_t plain = 0;
  size_t rich = 0;
  size_t known = 0;
  for (uint64_t seed = 0; seed < 10; ++seed) {
    std::mt19937_64 random(seed);
    const auto some_range = [&] {
      const Timestamp first = kAll.min + static_cast<int64_t>(random() % 3000);
      return TimeRange{first, first + (int64_t{1} << random() % 12)};
    };
    TestDb db;
    ASSERT_OK(db.Open());
    for (int step = 0; step < 5; ++step) {
      storage::ModelStore written(
          storage::RandomContents(random, 8, step % 2 == 0 ? kAll : some_range()));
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
        const auto iter = list->NewIterator();
        for (size_t i = 0; i < list->size(); ++i) {
          ASSERT_OK(iter->Seek(i));
          const storage::SampleTypes told = Must(iter->ReadSampleTypes());
          ASSERT_OK(iter->Seek(i));
          ASSERT_TRUE(told == Must(iter->SeriesIterator::ReadSampleTypes()))
              << "seed " << seed << ", step " << step << ": " << FormatLabels(iter->labels());
          ++(!told.any ? empty : told.histograms || told.start_times ? rich : plain);
          for (const TimeRange asked : {TimeRange(), some_range()}) {
            ASSERT_OK(iter->Seek(i));
            if (!Must(iter->IsKnownToHaveSampleIn(asked))) continue;
            ++known;
            storage::SampleBatchView batch = Must(iter->Next());
            while (!batch.empty() && batch.Within(asked).empty()) batch = Must(iter->Next());
            ASSERT_FALSE(batch.empty()) << "seed " << seed << ", step " << step;
          }
        }
      }
    }
  }
  EXPECT_GT(std::min({empty, plain, rich, known}), 50U);
}

TEST(ReadSampleTypes, ARangeThatCoversASeriesNeedsNoSampleOfIt) {
  TestDb db;
  ASSERT_OK(db.Open());
  // The first few series have private timestamps, and the others share a timestamp column.
  for (int i = 0; i < 20; ++i)
    db.Put(Cat("m", i), {{TestDb::kStart - 1000, 1}, {TestDb::kStart, 2}});
  for (const char* place : {"head", "block"}) {
    const auto list = Must(db->Select({}, {}, {}));
    ASSERT_EQ(list->size(), 20);
    const auto iter = list->NewIterator();
    for (size_t i = 0; i < list->size(); ++i) {
      ASSERT_OK(iter->Seek(i));
      EXPECT_TRUE(Must(iter->IsKnownToHaveSampleIn({TestDb::kStart - 1000, TestDb::kStart})))
          << place;
      EXPECT_FALSE(Must(iter->IsKnownToHaveSampleIn({TestDb::kStart - 999, TestDb::kStart - 1})))
          << place;
    }
    ASSERT_OK(db->Flush());
  }
}

}  // namespace
}  // namespace millrace::db
