#include "storage/dedup/replicas.h"

#include "base/testing/status_matchers.h"
#include "model/testing/label_text.h"
#include "storage/dedup/replica_choice.h"
#include "storage/dedup/replica_labels.h"
#include "storage/deltas/histogram_sum.h"
#include "storage/testing/model_store.h"

namespace millrace::storage {
namespace {

using SecondsAndValues = std::vector<std::pair<int64_t, double>>;
constexpr double kShownForMarker = -1;

class Replicas : public testing::Test {
 protected:
  ModelSeries& SeriesOf(char replica) {
    return raw_[std::string(R"(m{replica=")") + replica + R"(",zone="z"})"];
  }
  // Every ten seconds, the time plus `lead`.
  void Scrape(char replica, int64_t from, int64_t to, double lead = 0) {
    for (int64_t second = from; second <= to; second += 10) {
      SeriesOf(replica).samples[second * kSecondMs] =
          FloatSample(static_cast<double>(second) + lead);
    }
  }
  void Mark(char replica, int64_t second) {
    SeriesOf(replica).samples[second * kSecondMs] = {.value = kStaleMarker};
  }

  static SecondsAndValues Shown(const Queryable& source, TimeRange range = {}) {
    const StoreContents contents = Must(ReadContents(source, {}, range));
    SecondsAndValues shown;
    if (contents.empty()) return shown;
    for (const auto& [time, sample] : contents.at(LabelsOf(R"(m{zone="z"})")).samples) {
      const double number =
          sample.histogram ? ObservationCount(*sample.histogram) : FromBits(sample.value);
      shown.emplace_back(time / kSecondMs, sample.value == kStaleMarker ? kShownForMarker : number);
    }
    return shown;
  }

  ModelStore raw_;
  const ReplicaJoiner joiner_ = ReplicaJoiner({"replica", "other"});
  const std::unique_ptr<Queryable> joined_ = joiner_.Join(raw_);
};

TEST_F(Replicas, ShowOneSampleAScrapeAtAnyPhase) {
  for (int64_t phase = 0; phase < 10; ++phase) {
    raw_.contents.clear();
    Scrape('a', 0, 20);
    Scrape('b', phase, 20 + phase);
    EXPECT_EQ(Shown(*joined_), (SecondsAndValues{{0, 0}, {10, 10}, {20, 20}})) << phase;
  }
}

TEST_F(Replicas, FillAGapOfTheFirstAndReturnToItOnceItHasSettled) {
  Scrape('a', 0, 600);
  Scrape('a', 700, 2000);
  Scrape('b', 3, 2003, 0.5);
  EXPECT_EQ(Shown(*joined_, {590'000, 625'000}),
            (SecondsAndValues{{590, 590}, {600, 600}, {613, 613.5}, {623, 623.5}}));
  EXPECT_EQ(Shown(*joined_, {690'000, 715'000}),
            (SecondsAndValues{{693, 693.5}, {703, 703.5}, {713, 713.5}}));
  EXPECT_EQ(Shown(*joined_, {980'000, 1'015'000}),
            (SecondsAndValues{{983, 983.5}, {993, 993.5}, {1000, 1000}, {1010, 1010}}));
}

TEST_F(Replicas, TakeOneThatHasNotSettledIfTheOtherIsAway) {
  Scrape('a', 0, 600);
  Scrape('a', 700, 800);
  Scrape('b', 3, 713, 0.5);
  EXPECT_EQ(Shown(*joined_, {700'000, 730'000}),
            (SecondsAndValues{{703, 703.5}, {713, 713.5}, {720, 720}, {730, 730}}));
}

TEST_F(Replicas, StayWithTheOneThatRestartedFirstInARollingRestart) {
  Scrape('b', 3, 503, 0.5);
  Scrape('b', 553, 1203, 0.5);
  Scrape('a', 0, 600);
  Scrape('a', 650, 1200);
  EXPECT_EQ(Shown(*joined_, {650'000, 665'000}), (SecondsAndValues{{653, 653.5}, {663, 663.5}}));
}

TEST_F(Replicas, DoNotShowTheFirstSampleAfterARestartThoughItIsTheNewest) {
  Scrape('a', 0, 600);
  Scrape('a', 700, 700);
  Scrape('b', 1, 691, 0.5);
  EXPECT_EQ(Shown(*joined_).back(), (std::pair<int64_t, double>{691, 691.5}));
}

TEST_F(Replicas, ShowASeriesThatComesAndGoesAtEveryScrape) {
  for (int64_t second = 0; second < 1000; second += 20) {
    Scrape('a', second, second);
    Mark('a', second + 10);
    Scrape('b', second + 3, second + 3);
    Mark('b', second + 13);
  }
  EXPECT_EQ(Shown(*joined_, {500'000, 525'000}),
            (SecondsAndValues{{500, 500}, {513, kShownForMarker}, {520, 520}}));
}

// Scrapes with jitter. Unless `is_healthy`, also outages of any length and stale markers.
ModelSeries RandomScrapes(std::mt19937_64& random, int64_t interval, Timestamp end,
                          bool is_healthy) {
  ModelSeries series;
  const uint64_t scrapes_per_fault = 2 << random() % 7;
  const auto below = [&](int64_t limit) { return static_cast<int64_t>(random() % limit); };
  for (Timestamp due = below(interval); due < end; due += interval) {
    const Timestamp time = due + below(interval / 50);
    if (is_healthy || random() % scrapes_per_fault != 0) {
      series.samples[time] = FloatSample(static_cast<double>(below(1000)));
    } else if (random() % 3 == 0) {
      series.samples[time] = {.value = kStaleMarker};
    } else {
      due += interval * below(random() % 4 == 0 ? 60 : 3);
    }
  }
  return series;
}

constexpr std::array<int64_t, 5> kTestedIntervalsMs = {15'000, 60'000, 120'000, 300'000, 420'000};

TEST_F(Replicas, ChooseTheSameSamplesInEveryRange) {
  for (uint64_t seed = 0; seed < 200; ++seed) {
    std::mt19937_64 random(seed);
    const int64_t interval = kTestedIntervalsMs[seed % kTestedIntervalsMs.size()];
    const Timestamp end = 2 * kHourMs + 20 * interval;
    raw_.contents.clear();
    for (const char replica : std::string_view("abcd", 2 + random() % 3)) {
      SeriesOf(replica) = RandomScrapes(random, interval, end, random() % 8 == 0);
    }
    const SecondsAndValues all = Shown(*joined_);
    for (int i = 0; i < 12; ++i) {
      const auto from = static_cast<int64_t>(random() % (end / kSecondMs));
      const auto to = from + static_cast<int64_t>(random() % (4 * interval / kSecondMs));
      SecondsAndValues expected = all;
      std::erase_if(expected, [&](const auto& one) { return one.first < from || one.first > to; });
      ASSERT_EQ(Shown(*joined_, {from * kSecondMs, to * kSecondMs + 999}), expected)
          << "seed " << seed << ", seconds " << from << " to " << to;
    }
  }
}

TEST_F(Replicas, ChooseTheSameSamplesInAReadOfManySlices) {
  constexpr Timestamp kEnd = 120 * kHourMs;
  constexpr int64_t kPartMs = 20 * kHourMs;
  for (uint64_t seed = 0; seed < 4; ++seed) {
    std::mt19937_64 random(seed);
    for (const char replica : {'a', 'b'})
      SeriesOf(replica) = RandomScrapes(random, 15'000, kEnd, false);
    SecondsAndValues in_parts;
    for (Timestamp from = 0; from < kEnd; from += kPartMs)
      std::ranges::copy(Shown(*joined_, {from, from + kPartMs - 1}), std::back_inserter(in_parts));
    ASSERT_TRUE(Shown(*joined_, {0, kEnd - 1}) == in_parts) << "seed " << seed;
  }
}

TEST_F(Replicas, KeepTheSpacingOfOneWhileOneIsHealthy) {
  for (uint64_t seed = 0; seed < 100; ++seed) {
    std::mt19937_64 random(seed);
    const int64_t interval = kTestedIntervalsMs[seed % 3];
    SeriesOf('a') = RandomScrapes(random, interval, 200 * interval, seed % 2 == 0);
    SeriesOf('b') = RandomScrapes(random, interval, 200 * interval, seed % 2 == 1);
    const StoreContents contents = Must(ReadContents(*joined_, {}, {interval, 198 * interval}));
    std::optional<Timestamp> before;
    for (const auto& [time, sample] : contents.begin()->second.samples) {
      ASSERT_NE(sample.value, kStaleMarker) << "seed " << seed << " at " << time;
      const int64_t step = time - before.value_or(time - interval);
      ASSERT_GT(step, interval * 45 / 100) << "seed " << seed << " at " << time;
      ASSERT_LT(step, interval * 155 / 100) << "seed " << seed << " at " << time;
      before = time;
    }
  }
}

TEST_F(Replicas, GoStaleOnlyWhenAllHaveLostTheSeries) {
  Scrape('a', 0, 10);
  Mark('a', 20);
  Scrape('b', 3, 33);
  Mark('b', 43);
  EXPECT_EQ(Shown(*joined_),
            (SecondsAndValues{{0, 0}, {10, 10}, {23, 23}, {33, 33}, {43, kShownForMarker}}));
}

TEST_F(Replicas, GoStaleThoughADeadOneLeftNoMarker) {
  Scrape('a', 0, 10);
  Scrape('b', 3, 33);
  Mark('b', 43);
  EXPECT_EQ(Shown(*joined_).back(), (std::pair<int64_t, double>{43, kShownForMarker}));
}

TEST_F(Replicas, KeepACounterRisingAtItsRateWhateverEachHasCounted) {
  for (const double lead : {-500.0, 0.0, 500.0}) {
    raw_.contents.clear();
    Scrape('a', 1000, 1020);
    Scrape('a', 1060, 1080);
    Scrape('b', 1003, 1083, lead);
    const SecondsAndValues shown = Shown(joined_->AsCounters());
    EXPECT_EQ(shown.size(), 9);
    for (const auto& [second, value] : shown) EXPECT_DOUBLE_EQ(value, second) << lead;
  }
}

TEST_F(Replicas, ShowTheSameIncreasesOfACounterInEveryRange) {
  const auto increases = [&](int64_t from, int64_t read_from) {
    const SecondsAndValues shown = Shown(joined_->AsCounters(), {read_from * kSecondMs, kMaxTime});
    std::vector<double> steps;
    for (size_t i = 1; i < shown.size(); ++i) {
      const double before = shown[i - 1].second;
      const double now = shown[i].second;
      if (shown[i - 1].first >= from) steps.push_back(now < before ? now : now - before);
    }
    return steps;
  };
  for (uint64_t seed = 0; seed < 30; ++seed) {
    std::mt19937_64 random(seed);
    for (const char replica : {'a', 'b'}) {
      SeriesOf(replica) = RandomScrapes(random, 15'000, 2 * kHourMs, false);
      std::erase_if(SeriesOf(replica).samples,
                    [](const auto& one) { return one.second.value == kStaleMarker; });
      uint64_t count = random() % 5000;
      for (auto& [time, sample] : SeriesOf(replica).samples) {
        count = (random() % 100 == 0 ? 0 : count) + random() % 100;
        sample = FloatSample(static_cast<double>(count));
      }
    }
    for (const int64_t from : {1800, 3600, 5400}) {
      ASSERT_THAT(increases(from, from),
                  testing::Pointwise(testing::DoubleNear(1e-6), increases(from, 0)))
          << "seed " << seed << " from " << from;
    }
  }
}

TEST_F(Replicas, ShowARealResetAtASwitch) {
  Scrape('a', 100, 120);
  Scrape('b', 103, 123);
  Scrape('b', 133, 143, -130);
  EXPECT_EQ(Shown(joined_->AsCounters()),
            (SecondsAndValues{{100, 100}, {110, 110}, {120, 120}, {133, 3}, {143, 13}}));
}

TEST_F(Replicas, KeepAHistogramRisingAtItsRateWhateverEachHasCounted) {
  for (const int64_t lead : {-900, -15, 0, 500}) {
    raw_.contents.clear();
    const auto scrape = [&](char replica, int64_t second, uint64_t count) {
      Histogram histogram = HistogramOf({count}, 2);
      if (second > 1300) {  // A lower resolution is no reset.
        histogram = HistogramOf({count}, 1);
        --histogram.schema;
      }
      SeriesOf(replica).samples[second * kSecondMs] = HistogramSample(histogram);
    };
    for (const int64_t second : {1000, 1010}) scrape('a', second, second);
    for (int64_t second = 1003; second < 1500; second += 10) scrape('b', second, second + lead);
    raw_.contents = WithDerivedHints(raw_.contents);
    const SecondsAndValues shown = Shown(joined_->AsCounters());
    EXPECT_EQ(shown.size(), 50);
    for (const auto& [second, count] : shown) EXPECT_DOUBLE_EQ(count, second) << lead;
  }
}

TEST_F(Replicas, AreHiddenFromLookups) {
  Scrape('a', 0, 10);
  using Texts = std::vector<std::string>;
  EXPECT_EQ(Must(joined_->LookUpLabels({.limit = 2}, {})), (Texts{"__name__", "zone"}));
  EXPECT_EQ(Must(joined_->LookUpLabels({.values_of = "replica"}, {})), Texts{});
  EXPECT_EQ(Must(joined_->LookUpLabels({.values_of = "zone", .range = {4000, 5000}}, {})),
            Texts{"z"});
  EXPECT_EQ(Must(joined_->LookUpLabels({.values_of = "zone", .range = {11'000, 12'000}}, {})),
            Texts{});
}

TEST_F(Replicas, AreJoinedOnlyWithinAShard) {
  for (const std::string pod : {"p-0", "p-1", "p-shard-1-0", "p-shard-1-1", "p-shard-10-0"}) {
    raw_["m{replica=\"" + pod + "\"}"].samples[0] = FloatSample(1);
  }
  using Texts = std::vector<std::string>;
  const auto shards = [&](std::string_view selector) {
    Texts values;
    for (const auto& [labels, series] : Must(ReadContents(*joined_, SelectorOf(selector)))) {
      values.emplace_back(LabelValue(labels.view(), "replica"));
    }
    return values;
  };
  EXPECT_EQ(shards("m"), (Texts{"", "p-shard-1", "p-shard-10"}));
  EXPECT_EQ(shards(R"(m{replica="p-shard-1"})"), Texts{"p-shard-1"});
  EXPECT_EQ(shards(R"(m{replica="p-shard-1-1"})"), Texts{"p-shard-1"});
  EXPECT_EQ(shards(R"(m{replica=~"p-shard-10|p-0"})"), (Texts{"", "p-shard-10"}));
  EXPECT_EQ(shards(R"(m{replica!="p-shard-1"})"), (Texts{"", "p-shard-10"}));
  EXPECT_EQ(Must(joined_->LookUpLabels({.values_of = "replica"}, {})),
            (Texts{"p-shard-1", "p-shard-10"}));
  EXPECT_EQ(Must(joined_->LookUpLabels({}, {})), (Texts{"__name__", "replica"}));
}

TEST(ShardOfReplica, IsOnlyForThePodsOfALaterShard) {
  EXPECT_EQ(ShardOfReplica("prom-agent-k8s-shard-12-3"), "prom-agent-k8s-shard-12");
  for (const char* value : {"", "7", "-7", "prometheus-k8s-0", "prometheus-shard-1", "a-shard-x-1",
                            "a-shard-1-", "a-shard--1", "reshard-1-0"}) {
    EXPECT_EQ(ShardOfReplica(value), "") << value;
  }
}

// Notes what is selected, and the set that it gave.
class NotingSource final : public Queryable {
 public:
  explicit NotingSource(const Queryable& source) : source_(source) {}

  absl::StatusOr<std::unique_ptr<SeriesSet>> Select(std::span<const Matcher> selector,
                                                    TimeRange range,
                                                    const ReadContext& context) const override {
    ranges.push_back(range);
    MR_ASSIGN(std::unique_ptr<SeriesSet> list, source_.Select(selector, range, context));
    last_list = list.get();
    return list;
  }
  absl::StatusOr<std::vector<MetricMetadata>> ReadMetadata(
      const ReadContext& context) const override {
    return source_.ReadMetadata(context);
  }

  mutable std::vector<TimeRange> ranges;
  mutable const SeriesSet* last_list = nullptr;

 private:
  const Queryable& source_;
};

TEST_F(Replicas, LeaveASelectionWithoutTheirLabelAsItIsAndSelectOnce) {
  Scrape('a', 0, 10);
  raw_["plain"].samples[0] = FloatSample(1);
  const NotingSource source(raw_);
  const std::unique_ptr<Queryable> joined = joiner_.Join(source);
  const TimeRange range = {0, 5};
  const auto list = Must(joined->Select(SelectorOf("plain"), range, {}));
  EXPECT_EQ(list.get(), source.last_list);
  EXPECT_EQ(source.ranges, std::vector{range});

  Must(joined->Select(SelectorOf("m"), range, {}));
  source.ranges.clear();
  Must(joined->Select(SelectorOf("m"), range, {}));
  EXPECT_EQ(source.ranges, std::vector{RangeForChoice(range)});
}

TEST_F(Replicas, KeepTheOrderOfLabelsThatHoldAnyByte) {
  for (const std::string_view value :
       {std::string_view("a\0b", 3), std::string_view("a"), std::string_view("a\x7f"),
        std::string_view("a\xc3\xa9"), std::string_view("a\1")}) {
    for (const std::string_view replica : {"a", "b"}) {
      const LabelView labels[] = {
          {"__name__", "m"}, {"replica", replica}, {"v", value}, {"w", "z"}};
      raw_.contents[Labels(labels)].samples[0] = FloatSample(1);
    }
  }
  EXPECT_EQ(Must(ReadContents(*joined_)).size(), 5);  // Which checks the order.
}

TEST_F(Replicas, ThatAreEqualReadAsOneOfThem) {
  for (uint64_t seed = 0; seed < 20; ++seed) {
    std::mt19937_64 random(seed);
    const ModelStore one(RandomContents(random, 10, {-100'000, 100'000}));
    raw_.contents.clear();
    for (const auto& [labels, series] : one.contents) {
      for (const std::string_view replica : {"a", "b"}) {
        std::vector<LabelView> marked(labels.view().begin(), labels.view().end());
        marked.push_back({"replica", replica});
        std::ranges::sort(marked);
        raw_.contents[Labels(marked)] = series;
      }
    }
    raw_.contents = WithDerivedHints(raw_.contents);
    EXPECT_TRUE(Must(ReadContents(*joined_)) == WithDerivedHints(Must(ReadContents(one)))) << seed;
  }
}

TEST_F(Replicas, KeepAResetThatOnlyItsHintShows) {
  Histogram reset = HistogramOf({2});
  reset.reset_hint = ResetHint::kReset;
  SeriesOf('a').samples = {{1, HistogramSample(HistogramOf({1}))},
                           {2, HistogramSample(reset)},
                           {3, HistogramSample(HistogramOf({3}))}};
  raw_.contents = WithDerivedHints(raw_.contents);
  const auto samples = Must(ReadContents(*joined_)).begin()->second.samples;
  EXPECT_EQ(samples.at(2).histogram->reset_hint, ResetHint::kUnknown);
  EXPECT_EQ(samples.at(3).histogram->reset_hint, ResetHint::kNoReset);
}

}  // namespace
}  // namespace millrace::storage
