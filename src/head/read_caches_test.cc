#include "head/read_caches.h"

#include <numeric>
#include <thread>

#include "base/testing/status_matchers.h"
#include "base/text.h"
#include "head/head.h"
#include "storage/plain_floats.h"
#include "storage/testing/model_store.h"

namespace millrace::head {
namespace {

using IdList = std::vector<SeriesId>;

class SelectionCacheTest : public testing::Test {
 protected:
  SeriesId Add(std::string_view text) {
    const Labels labels = LabelsOf(text);
    return index_.Intern(labels.view());
  }

  // Keeps the series whose id is a multiple of `stride`.
  IdList Select(std::string_view text, SeriesId stride = 1) {
    const auto narrow = [stride](Buffer<SeriesId>& ids) {
      ids.SetEnd(std::remove_if(ids.begin(), ids.end(), [=](SeriesId id) { return id % stride; }));
    };
    const Buffer<SeriesId> found =
        Must(cache_.Select(index_, SelectorOf(text), narrow, max_bytes_, {}));
    return {found.begin(), found.end()};
  }

  IdList Expected(std::string_view text, SeriesId stride = 1, SeriesId end = kNoSeries) const {
    const Selector selector = SelectorOf(text);
    std::map<Labels, SeriesId> sorted;
    std::vector<LabelView> labels;
    for (SeriesId id = 0; id < std::min(end, index_.size()); id += stride) {
      index_.ReadLabels(id, labels);
      if (Matches(selector, labels)) sorted[Labels(labels)] = id;
    }
    IdList ids;
    for (const auto& [key, id] : sorted) ids.push_back(id);
    return ids;
  }

  index::SeriesIndex index_;
  SelectionCache cache_;
  size_t max_bytes_ = 1 << 20;
};

TEST_F(SelectionCacheTest, SearchesAgainOnlyIfANewSeriesMayMatch) {
  const SeriesId b = Add(R"(m{i="b"})");
  EXPECT_EQ(Select("m"), IdList{b});
  EXPECT_EQ(Select("m"), IdList{b});
  Add(R"(other{i="b"})");
  EXPECT_EQ(Select("m"), IdList{b});
  EXPECT_EQ(cache_.searches(), 1);
  const SeriesId a = Add(R"(m{i="a"})");
  EXPECT_EQ(Select("m"), (IdList{a, b}));
  EXPECT_EQ(Select("m"), (IdList{a, b}));
  EXPECT_EQ(cache_.searches(), 2);
}

TEST_F(SelectionCacheTest, AgreesWithAScanWhileSeriesAreAdded) {
  const char* const selectors[] = {
      "m1",
      R"(m1{a="2"})",
      R"(m1{a!="2"})",
      R"(m1{a=~"2"})",
      R"(m1{a=~"2|1.+"})",
      R"(m1{a!~"2|1.+"})",
      R"(m1{late=""})",
      R"({late!=""})",
      R"({late="1"})",
      R"({i=~".+"})",
      R"(m2{__tenant__="t"})",
      R"(m2{__tenant__="u"})",
  };
  std::mt19937_64 random(1);
  for (int round = 0; round < 16; ++round) {
    for (size_t left = round % 8 == 1 ? 1100 : random() % 6; left > 0; --left) {
      Add(Cat("m", random() % 3, "{a=\"", random() % 13, "\",i=\"", random(), "\",__tenant__=\"",
              random() % 2 == 0 ? "t" : "u", round > 5 && left % 2 == 0 ? "\",late=\"1" : "",
              "\"}"));
    }
    for (const char* selector : selectors) {
      // A stride of 3 drops most candidates, and the result must then not be kept as the whole.
      const SeriesId stride = 1 + (round + random() % 2) % 3;
      ASSERT_EQ(Select(selector, stride), Expected(selector, stride)) << selector << round;
    }
  }
}

TEST_F(SelectionCacheTest, KeepsNothingOfASelectionThatIsMostlyDropped) {
  for (int i = 0; i < 2000; ++i) Add(Cat("m{i=\"", i, "\"}"));
  EXPECT_EQ(Select("m", 10), Expected("m", 10));
  EXPECT_EQ(cache_.bytes(), 0);
  EXPECT_EQ(Select("m"), Expected("m"));
  EXPECT_GT(cache_.bytes(), 2000 * sizeof(SeriesId));
}

TEST_F(SelectionCacheTest, ServesMostOfACycleThatIsALittleTooLong) {
  constexpr SeriesId kSelectors = 110;
  const auto name = [](SeriesId i) { return Cat("m", 1000 + i); };
  for (SeriesId i = 0; i < kSelectors; ++i) Add(name(i));
  Select(name(0));
  max_bytes_ = 100 * cache_.bytes();
  for (SeriesId i = 0; i < 10 * kSelectors; ++i) {
    ASSERT_EQ(Select(name(i % kSelectors)), IdList{i % kSelectors});
    ASSERT_LE(cache_.bytes(), max_bytes_);
  }
  EXPECT_GT(cache_.searches(), kSelectors);
  EXPECT_LT(cache_.searches(), 4 * kSelectors);
}

TEST_F(SelectionCacheTest, ReadersBesideAWriterMissNoSeries) {
  std::atomic<bool> is_done = false;
  const auto read = [&](const char* selector) {
    for (bool is_last = false; !is_last;) {
      is_last = is_done;
      const SeriesId before = index_.size();
      IdList found = Select(selector);
      std::erase_if(found, [before](SeriesId id) { return id >= before; });
      ASSERT_EQ(found, Expected(selector, 1, before));
    }
  };
  const std::jthread readers[] = {std::jthread(read, "m0"), std::jthread(read, "m0"),
                                  std::jthread(read, R"({i=~".*1"})")};
  for (int i = 0; i < 600; ++i) {
    Add(Cat("m", i % 3, "{i=\"", i * 7919 % 600, "\"}"));
    if (i % 4 == 0) std::this_thread::sleep_for(std::chrono::microseconds(50));
  }
  is_done = true;
}

std::vector<Timestamp> TimesFrom(Timestamp first, size_t count) {
  std::vector<Timestamp> times(count);
  std::iota(times.begin(), times.end(), first);
  return times;
}

TEST(TimesCache, GrowsAndLeavesWhatItHasGivenInPlace) {
  TimesCache cache;
  EXPECT_EQ(cache.Find(7, 1), nullptr);
  const std::vector<Timestamp> times = TimesFrom(100, 50);
  const Timestamp* const first = cache.Add(7, std::span(times).first(4), SIZE_MAX);
  EXPECT_EQ(cache.Find(7, 3), first);
  EXPECT_EQ(cache.Find(7, 5), nullptr);
  EXPECT_EQ(cache.Find(8, 1), nullptr);
  EXPECT_EQ(cache.Add(7, std::span(times).first(6), SIZE_MAX), first);
  const Timestamp* const grown = cache.Add(7, times, SIZE_MAX);
  EXPECT_EQ(cache.Find(7, 50), grown);
  EXPECT_EQ(std::vector(grown, grown + 50), times);
  EXPECT_EQ(std::vector(first, first + 6), TimesFrom(100, 6));
}

TEST(TimesCache, TakesNoMoreOnceItsBytesOrItsSlotsAreUsed) {
  for (const size_t max_bytes : {size_t{200'000}, SIZE_MAX}) {
    TimesCache cache;
    TickId end = 1;
    while (cache.Add(end, TimesFrom(end, 3), max_bytes) != nullptr) ASSERT_LT(++end, 100'000);
    EXPECT_GT(end, 100);
    EXPECT_LE(cache.bytes(), max_bytes);
    EXPECT_EQ(cache.Find(end, 1), nullptr);
    for (TickId tick = 1; tick < end; ++tick) ASSERT_EQ(cache.Find(tick, 3)[2], tick + 2);
  }
}

TEST(TimesCache, ThreadsShareIt) {
  TimesCache cache;
  const auto use = [&cache] {
    for (size_t i = 0; i < 3000; ++i) {
      const TickId tick = 1 + i % 30;
      const std::vector<Timestamp> times = TimesFrom(tick, 1 + i / 30);
      const Timestamp* found = cache.Find(tick, times.size());
      if (found == nullptr) found = cache.Add(tick, times, SIZE_MAX);
      ASSERT_EQ(std::vector(found, found + times.size()), times);
    }
  };
  const std::jthread threads[] = {std::jthread(use), std::jthread(use), std::jthread(use)};
}

class PlainFloatsTest : public testing::Test {
 protected:
  void AddSeries(SeriesId count) {
    for (SeriesId i = head_->index().size(); i < count; ++i) {
      const Labels labels = LabelsOf(Cat("m{i=\"", 100'000 + i, "\"}"));
      SeriesId id = kNoSeries;
      head_->AddSeries({{{FingerprintOf(Cat(i), 0), labels.view(), &id}}});
    }
  }
  void Apply() {
    head_->Apply(rows_, {});
    rows_.Clear();
  }

  // Compares each series with what Next() gives. Returns how many shared their times.
  static size_t CountShared(const HeadSnapshot& snapshot, TimeRange range) {
    const auto set = Must(snapshot.Select(SelectorOf("m"), range, {}));
    const std::unique_ptr<storage::SeriesIterator> slow = set->NewIterator();
    const std::unique_ptr<storage::SeriesIterator> iter = set->NewIterator();
    size_t shared = 0;
    for (size_t i = 0; i < set->size(); ++i) {
      EXPECT_OK(slow->Seek(i));
      EXPECT_OK(iter->Seek(i));
      storage::PlainFloats got;
      if (!Must(dynamic_cast<storage::PlainFloatIterator&>(*iter).ReadPlainFloats(got))) {
        const storage::SampleBatchView batch = Must(iter->Next());
        got = {batch.times, batch.values};
      } else {
        shared += got.shares_times;
      }
      const storage::SampleBatchView expected = Must(slow->Next());
      EXPECT_TRUE(std::ranges::equal(got.times, expected.times)) << i;
      std::vector<FloatBits> values(got.values.begin(), got.values.end());
      if (got.is_constant) values.assign(got.times.size(), got.values[0]);
      EXPECT_TRUE(std::ranges::equal(values, expected.values)) << i;
    }
    return shared;
  }

  const std::shared_ptr<Head> head_ = std::make_shared<Head>();
  storage::SampleRows rows_;
};

TEST_F(PlainFloatsTest, AreWhatNextGivesInOldAndNewStates) {
  std::mt19937_64 random(1);
  std::vector<std::shared_ptr<HeadSnapshot>> pinned;
  for (Timestamp scrape = 0; scrape < 30; ++scrape) {
    const SeriesId count = 60 + scrape;
    AddSeries(count);
    for (SeriesId id = 0; id < count; ++id) {
      const bool is_odd = id % 10 == 9 && random() % 8 == 0;
      const Timestamp time = 15'000 * scrape + id / 30;
      if (is_odd && id % 4 == 1) {
        rows_.AddHistogram(id, time, HistogramOf({1, 2}));
      } else {
        rows_.AddFloat(id, is_odd ? time - random() % 30'000 : time,
                       id % 2 == 0 ? ToBits(1.0) : AwkwardFloat(random));
      }
    }
    Apply();
    pinned.push_back(std::make_shared<HeadSnapshot>(head_));
    EXPECT_GT(CountShared(*pinned.back(), {}), 20);
    const Timestamp from = 15'000 * (random() % (scrape + 1)) + random() % 3;
    CountShared(*pinned[random() % pinned.size()], {from, from + 15'000 * (scrape % 4)});
  }
  // The caches are ahead of this state, which must not show.
  const auto first = Must(pinned[0]->Select(SelectorOf("m"), {}, {}));
  const storage::StoreContents contents = Must(storage::ReadContents(*first));
  EXPECT_EQ(contents.size(), 60);
  for (const auto& [labels, series] : contents) EXPECT_EQ(series.samples.size(), 1);
  EXPECT_GT(head_->cached_bytes(), 0);
}

TEST_F(PlainFloatsTest, AreRightWithAFullCache) {
  TimesCache& cache = head_->read_caches().times;
  for (TickId tick = 1 << 30; cache.Add(tick, TimesFrom(0, 1), SIZE_MAX) != nullptr;) ++tick;
  AddSeries(40);
  for (Timestamp scrape = 0; scrape < 10; ++scrape) {
    for (SeriesId id = 0; id < 40; ++id) rows_.AddFloat(id, 15'000 * scrape + id / 20, id * scrape);
    Apply();
  }
  EXPECT_EQ(CountShared(*std::make_shared<HeadSnapshot>(head_), {20'000, 90'000}), 0);
}

}  // namespace
}  // namespace millrace::head
