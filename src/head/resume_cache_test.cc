#include "head/resume_cache.h"

#include <random>
#include <thread>

#include "base/testing/status_matchers.h"
#include "base/text.h"
#include "head/head.h"
#include "head/read_caches.h"
#include "storage/plain_floats.h"
#include "storage/testing/model_store.h"

namespace millrace::head {
namespace {

class ResumedReadsTest : public testing::Test {
 protected:
  static constexpr SeriesId kSeries = 48;
  static constexpr Timestamp kStart = 1'700'000'000'000;
  static constexpr int64_t kIntervalMs = 15 * kSecondMs;

  struct Written {
    Timestamp time;
    FloatBits value;  // Zero for a histogram.
    Timestamp start;

    bool operator==(const Written&) const = default;
  };
  struct State {
    std::shared_ptr<HeadSnapshot> snapshot;
    Timestamp end;
  };

  ResumedReadsTest() {
    for (SeriesId i = 0; i < kSeries; ++i) {
      const Labels labels = LabelsOf(Cat("m{i=\"", 100 + i, "\"}"));
      SeriesId id = kNoSeries;
      head_->AddSeries({{{FingerprintOf(Cat(i), 0), labels.view(), &id}}});
    }
  }

  // Each kind of value meets each kind of timestamp.
  FloatBits NextValue(SeriesId id) {
    double& total = totals_[id];
    switch (id % 6) {
      case 0:
        return ToBits(total += random_() % 3);
      case 1:
        return ToBits((total += random_() % 100'000) / 100);
      case 2:
        return ToBits(4096 * (total += random_() % 1000));
      case 3:
        return ToBits(total += random_() % 20 == 0 ? 1e9 : 0);
      case 4:
        return AwkwardFloat(random_);
      default:
        return random_() % 40 == 0 ? kStaleMarker : ToBits((total += random_() % 1000) / 1000);
    }
  }

  State Scrape() {
    now_ += kIntervalMs;
    storage::SampleRows rows;
    for (SeriesId id = 0; id < kSeries; ++id) {
      const SeriesId kind = id / 6;
      const bool is_rare = random_() % 50 == 0;
      if (kind == 3 && is_rare) continue;
      const Timestamp time = now_ + (kind == 4 ? static_cast<int64_t>(random_() % 1000) : 0);
      const Timestamp start = kind == 5 ? now_ / kHourMs * kHourMs : kNoStartTime;
      const bool is_histogram = kind == 6 && now_ / kHourMs % 2 == 0 && is_rare;
      const FloatBits value = is_histogram ? 0 : NextValue(id);
      is_histogram ? rows.AddHistogram(id, time, HistogramOf({1, 2}))
                   : rows.AddFloat(id, time, value, start);
      written_[id].push_back({time, value, start});
    }
    head_->Apply(rows, {});
    return {std::make_shared<HeadSnapshot>(head_), now_ + kSecondMs};
  }

  static std::vector<Written> ReadOne(storage::SeriesIterator& iter, bool plainly) {
    std::vector<Written> read;
    storage::PlainFloats floats;
    if (plainly && Must(dynamic_cast<storage::PlainFloatIterator&>(iter).ReadPlainFloats(floats))) {
      for (size_t i = 0; i < floats.times.size(); ++i)
        read.push_back({floats.times[i], floats.values[floats.is_constant ? 0 : i], kNoStartTime});
      return read;
    }
    for (auto batch = Must(iter.Next()); !batch.empty(); batch = Must(iter.Next())) {
      for (size_t i = 0; i < batch.size(); ++i) {
        read.push_back(
            {batch.times[i], batch.values.empty() ? 0 : batch.values[i],
             plainly || batch.start_times.empty() ? kNoStartTime : batch.start_times[i]});
      }
    }
    return read;
  }

  void Check(const State& state, int64_t reach_ms, bool plainly,
             const storage::ReadContext& context = {}) const {
    const TimeRange range = {state.end - reach_ms, state.end};
    const auto set = Must(state.snapshot->Select(SelectorOf("m"), {range.min}, context));
    const std::unique_ptr<storage::SeriesIterator> iter = set->NewIterator();
    ASSERT_EQ(set->size(), kSeries);
    for (SeriesId id = 0; id < kSeries; ++id) {
      std::vector<Written> expected;
      for (const auto& [time, value, start] : written_[id]) {
        if (range.Contains(time)) expected.push_back({time, value, plainly ? kNoStartTime : start});
      }
      ASSERT_OK(iter->Seek(id));
      ASSERT_TRUE(ReadOne(*iter, plainly) == expected) << id << " at " << state.end;
    }
  }

  ResumeCache& points() const { return head_->read_caches().resume_points; }

  const std::shared_ptr<Head> head_ = std::make_shared<Head>();
  std::mt19937_64 random_{1};
  Timestamp now_ = kStart;
  std::array<double, kSeries> totals_ = {};
  std::array<std::vector<Written>, kSeries> written_;
};

TEST_F(ResumedReadsTest, GiveWhatWasWrittenInOldAndNewStates) {
  std::vector<State> states;
  for (int scrape = 0; scrape < 400 && !HasFailure(); ++scrape) {
    states.push_back(Scrape());
    if (scrape < 10 || scrape % 2 == 0) continue;
    Check(states.back(), (2 + random_() % 30) * kMinuteMs, random_() % 2 == 0);
    const size_t age = random_() % std::min<size_t>(states.size() - 10, 80);
    Check(states[states.size() - 1 - age], (2 + random_() % 8) * kMinuteMs, random_() % 2 == 0);
  }
  EXPECT_GT(points().bytes(), 0);
}

TEST_F(ResumedReadsTest, StartNearTheirRangeAndNotAtTheStartOfTheSeries) {
  for (int scrape = 0; scrape < 300; ++scrape) Scrape();
  const State state = Scrape();
  Check(state, 10 * kMinuteMs, false, {.cache_samples = false});
  EXPECT_EQ(points().bytes(), 0);
  Check(state, 10 * kMinuteMs, true);

  const SeriesId id = 13;
  const Timestamp from = state.end - 10 * kMinuteMs;
  SeriesState series;
  state.snapshot->samples().CopyStates({&id, 1}, &series);
  const ResumeCache::Slot slot = ResumeCache::SlotOf(id, series, from).value();
  ResumePoint point = points().Find(slot).value();
  EXPECT_LT(point.time, from);
  EXPECT_GT(point.time, from - 10 * kMinuteMs);

  // A point with a wrong value shows that reads go on from it.
  ++point.time;
  point.value = ToBits(FromBits(point.value) + 1);
  points().Store(slot, point, 0);
  const auto iter = state.snapshot->NewIterator({&id, 1}, {from}, {});
  ASSERT_OK(iter->Seek(0));
  EXPECT_NEAR(FromBits(ReadOne(*iter, false).back().value), FromBits(written_[id].back().value) + 1,
              1e-3);
}

TEST_F(ResumedReadsTest, AreNotUsedOnceALateSampleHasCome) {
  for (int scrape = 0; scrape < 200; ++scrape) Scrape();
  Check(Scrape(), 5 * kMinuteMs, true);
  storage::SampleRows rows;
  for (SeriesId id = 0; id < kSeries; ++id) rows.AddFloat(id, kStart, ToBits(1.0));
  head_->Apply(rows, {});
  Check(Scrape(), 5 * kMinuteMs, false);
}

TEST_F(ResumedReadsTest, RunSideBySide) {
  std::vector<State> states(240);
  for (State& state : states) state = Scrape();
  const auto read = [&](bool plainly) {
    for (size_t i = 20; i < states.size(); i += 9) Check(states[i], 3 * kMinuteMs, plainly);
  };
  const std::jthread threads[] = {std::jthread(read, true), std::jthread(read, false)};
}

TEST(ResumeCache, StaysWithinItsBytesAndStillMovesItsPoints) {
  constexpr size_t kMaxBytes = 50'000;
  ResumeCache cache;
  uint64_t stored = 0;
  for (uint64_t key = 0; key < 5000; ++key) stored += cache.Store({key}, {.time = 5}, kMaxBytes);
  EXPECT_GT(stored, 200);
  EXPECT_LE(stored * sizeof(ResumePoint), cache.bytes());
  EXPECT_LE(cache.bytes(), kMaxBytes);
  EXPECT_FALSE(cache.Find({4999}).has_value());
  for (const Timestamp time : {7, 6}) EXPECT_TRUE(cache.Store({0}, {.time = time}, kMaxBytes));
  EXPECT_EQ(cache.Find({0}).value().time, 7);
}

}  // namespace
}  // namespace millrace::head
