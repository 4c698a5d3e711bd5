#include "storage/deltas/delta_totals.h"

#include <random>

#include "base/testing/status_matchers.h"
#include "storage/deltas/histogram_sum.h"
#include "storage/testing/model_store.h"

namespace millrace::storage {
namespace {

using ::testing::ElementsAre;
using ::testing::Pair;

constexpr const char* kCounterDeltas = R"(m{__delta__="counter"})";

ModelSample DeltaSince(Timestamp start, double value) {
  return {.value = ToBits(value), .start_time = start};
}

Histogram OneBucket(int32_t schema, int32_t index, uint64_t count) {
  Histogram histogram = {.schema = schema};
  histogram.count = count;
  histogram.positive = {{{index, 1}}, {count}};
  return histogram;
}

// Hints and start times are left out, since a hint depends on where a read begins.
std::map<Timestamp, double> TotalsIn(const Queryable& totals, TimeRange range) {
  std::map<Timestamp, double> values;
  for (const auto& [labels, series] : Must(ReadContents(totals, {}, range))) {
    EXPECT_EQ(labels, LabelsOf("m"));
    for (const auto& [time, sample] : series.samples)
      values[time] =
          sample.histogram ? ObservationCount(*sample.histogram) : FromBits(sample.value);
  }
  return values;
}

// Runs and pauses around two midnights, some without a start, and with changes of type.
ModelStore RandomDeltas(std::mt19937_64& random, bool changes_type) {
  ModelStore store;
  store.max_batch_samples = 1 + random() % 5;
  bool is_histogram = random() % 2 == 0;
  for (const Timestamp midnight : {kDayMs, 2 * kDayMs}) {
    for (Timestamp time = midnight - kHourMs; time < midnight + kHourMs;) {
      const auto length = static_cast<int64_t>(1 + random() % 24) * 30 * kSecondMs;
      time += length + (random() % 3 == 0 ? static_cast<int64_t>(random() % kHourMs) / 2 : 0);
      is_histogram ^= changes_type && random() % 5 == 0;
      const uint64_t count = 1 + random() % 9;
      ModelSample delta = is_histogram ? HistogramSample(OneBucket(0, 1, count))
                                       : FloatSample(static_cast<double>(count));
      delta.start_time = random() % 4 == 0 ? kNoStartTime : time - length;
      store[kCounterDeltas].samples[time] = delta;
    }
  }
  return store;
}

TEST(DeltaTotals, ARunOfDeltasStartsWithTheTotalBeforeIt) {
  ModelStore store;
  store[kCounterDeltas].samples = {{70'000, DeltaSince(10'000, 5)},
                                   {130'000, DeltaSince(70'000, 2)},
                                   {660'000, DeltaSince(600'000, 4)}};
  EXPECT_THAT(TotalsIn(DeltaTotals(store), {}),
              ElementsAre(Pair(10'000, 0), Pair(70'000, 5), Pair(130'000, 7), Pair(600'000, 7),
                          Pair(660'000, 11)));
}

TEST(DeltaTotals, AReaderOfCountersFindsTheSumOfTheDeltas) {
  for (uint64_t seed = 0; seed < 200; ++seed) {
    std::mt19937_64 random(seed);
    ModelStore store = RandomDeltas(random, /*changes_type=*/false);
    double sent = 0;
    for (const auto& [time, delta] : store[kCounterDeltas].samples)
      sent += delta.histogram ? ObservationCount(*delta.histogram) : FromBits(delta.value);
    const DeltaTotals totals(store);
    for (const Queryable* view : {static_cast<const Queryable*>(&totals), &totals.AsCounters()}) {
      double increase = 0;
      for (double last = 0; const auto& [time, total] : TotalsIn(*view, {})) {
        increase += total < last ? total : total - last;
        last = total;
      }
      ASSERT_EQ(increase, sent) << "seed " << seed;
    }
  }
}

TEST(DeltaTotals, ASampleDependsNeitherOnTheRangeNorOnDistantDeltas) {
  for (uint64_t seed = 0; seed < 100; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random(seed);
    ModelStore store = RandomDeltas(random, /*changes_type=*/true);
    const DeltaTotals totals(store);
    const Queryable& view = seed % 2 == 0 ? totals : totals.AsCounters();
    const std::map<Timestamp, double> all = TotalsIn(view, {});
    const auto part = [&](TimeRange range) {
      return std::map(all.lower_bound(range.min), all.upper_bound(range.max));
    };
    for (int i = 0; i < 20; ++i) {
      const Timestamp from =
          (1 + i % 2) * kDayMs - kHourMs + static_cast<int64_t>(random() % (2 * kHourMs));
      const TimeRange range = {from, from + static_cast<int64_t>(random() % (10 * kMinuteMs))};
      ASSERT_EQ(TotalsIn(view, range), part(range));
    }
    auto& deltas = store[kCounterDeltas].samples;
    const auto removed = std::next(deltas.begin(), static_cast<int>(random() % deltas.size()));
    const TimeRange changed = TotalsChangedBy({removed->first, removed->first});
    deltas.erase(removed);
    for (const TimeRange same :
         {TimeRange{0, changed.min - 1}, TimeRange{changed.max + 1, 4 * kDayMs}})
      ASSERT_EQ(TotalsIn(view, same), part(same));
  }
}

TEST(DeltaTotals, CumulativeSamplesOfTheSameSeriesAreKept) {
  ModelStore store;
  store["m"].samples = {{1000, FloatSample(40)}, {61'000, FloatSample(50)}};
  store[kCounterDeltas].samples = {{180'000, DeltaSince(120'000, 5)}};
  EXPECT_THAT(TotalsIn(DeltaTotals(store).AsCounters(), {}),
              ElementsAre(Pair(1000, 40), Pair(61'000, 50), Pair(120'000, 0), Pair(180'000, 5)));
}

TEST(AddToTotal, UsesTheLowerResolution) {
  Histogram total = OneBucket(2, 7, 3);
  ASSERT_TRUE(AddToTotal(OneBucket(0, 2, 4), total));
  ASSERT_TRUE(AddToTotal(OneBucket(1, 3, 1), total));
  EXPECT_EQ(total, OneBucket(0, 2, 8));
  EXPECT_FALSE(AddToTotal(OneBucket(kCustomBucketsSchema, 0, 1), total));
}

TEST(DeltaTotals, StreamsAddUpAlsoAtEqualTimesAndInAnyRange) {
  for (uint64_t seed = 0; seed < 20; ++seed) {
    std::mt19937_64 random(seed);
    ModelStore one;
    ModelStore streams;
    streams.max_batch_samples = 1 + random() % 5;
    for (int i = 0; i < 200; ++i) {
      const auto time = static_cast<Timestamp>(1 + random() % 100) * kHourMs;
      const auto value = static_cast<double>(random() % 9);
      const std::string labels =
          i % 5 == 0 ? R"(m{__delta__="gauge"})"
                     : R"(m{__delta__="gauge",__delta_stream__=")" + std::to_string(i % 5) + "\"}";
      if (!streams[labels].samples.emplace(time, DeltaSince(time - kMinuteMs, value)).second)
        continue;
      ModelSample& sum = one[R"(m{__delta__="gauge"})"].samples[time];
      sum = DeltaSince(time - kMinuteMs, FromBits(sum.value) + value);
    }
    for (const TimeRange range : {TimeRange(), TimeRange{30 * kHourMs, 60 * kHourMs}})
      ASSERT_EQ(TotalsIn(DeltaTotals(streams), range), TotalsIn(DeltaTotals(one), range)) << seed;
  }
}

}  // namespace
}  // namespace millrace::storage
