#include "storage/replicas.h"

#include "base/testing/status_matchers.h"
#include "storage/testing/model_store.h"

namespace millrace {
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

  static SecondsAndValues Shown(const Source& source, TimeRange range = {}) {
    const StoreContents contents = Must(ReadContents(source, {}, range));
    SecondsAndValues shown;
    for (const auto& [time, sample] : contents.at(LabelsOf(R"(m{zone="z"})")).samples) {
      const double number =
          sample.histogram ? static_cast<double>(sample.histogram->count) : FromBits(sample.value);
      shown.emplace_back(time / kSecondMs, sample.value == kStaleMarker ? kShownForMarker : number);
    }
    return shown;
  }

  ModelStore raw_;
  const std::vector<std::string> labels_ = {"replica", "other"};
  const std::unique_ptr<Source> joined_ = WithoutReplicas(raw_, labels_);
};

TEST_F(Replicas, ShowOneSampleAScrapeAtAnyPhase) {
  for (int64_t phase = 0; phase < 10; ++phase) {
    raw_.contents.clear();
    Scrape('a', 0, 20);
    Scrape('b', phase, 20 + phase);
    EXPECT_EQ(Shown(*joined_), (SecondsAndValues{{0, 0}, {10, 10}, {20, 20}})) << phase;
  }
}

TEST_F(Replicas, FillEachGapOfTheFirstInEveryRange) {
  Scrape('a', 20, 30);
  Scrape('a', 60, 70);
  Scrape('b', 3, 93, 0.5);
  EXPECT_EQ(Shown(*joined_), (SecondsAndValues{{3, 3.5},
                                               {13, 13.5},
                                               {20, 20},
                                               {30, 30},
                                               {43, 43.5},
                                               {53, 53.5},
                                               {60, 60},
                                               {70, 70},
                                               {83, 83.5},
                                               {93, 93.5}}));
  EXPECT_EQ(Shown(*joined_, {31'000, 65'000}),
            (SecondsAndValues{{43, 43.5}, {53, 53.5}, {60, 60}}));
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

TEST_F(Replicas, ShowARealResetAtASwitch) {
  Scrape('a', 100, 120);
  Scrape('b', 103, 123);
  Scrape('b', 133, 143, -130);
  EXPECT_EQ(Shown(joined_->AsCounters()),
            (SecondsAndValues{{100, 100}, {110, 110}, {120, 120}, {133, 3}, {143, 13}}));
}

TEST_F(Replicas, LeaveOutAHistogramThatLagsAtASwitch) {
  for (const uint64_t second : {100, 110}) {
    SeriesOf('a').samples[second * 1000] = HistogramSample(HistogramOf({second}));
  }
  for (const uint64_t second : {103, 113, 123, 133}) {
    SeriesOf('b').samples[second * 1000] = HistogramSample(HistogramOf({second - 15}));
  }
  raw_.contents = WithDerivedHints(raw_.contents);
  EXPECT_EQ(Shown(joined_->AsCounters()), (SecondsAndValues{{100, 100}, {110, 110}, {133, 118}}));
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
}  // namespace millrace
