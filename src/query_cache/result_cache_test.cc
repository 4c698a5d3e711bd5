#include "query_cache/result_cache.h"

#include <cmath>
#include <random>

#include <gmock/gmock.h>

#include "base/testing/status_matchers.h"
#include "base/text.h"
#include "db/testing/test_db.h"
#include "query_cache/testing/cache_probe.h"

namespace millrace::query_cache {
namespace {

using testing::HasSubstr;
using testing::Not;

constexpr Timestamp Minute(int64_t minute) { return db::TestDb::kStart + minute * kMinuteMs; }

class ResultCacheTest : public testing::Test {
 protected:
  void SetUp() override {
    db_.options.partition_ms = kHourMs;
    db_.clock.Advance(kDayMs);
    ASSERT_OK(db_.Open());
  }

  // A sample each minute, whose value is `base` + `slope` * the minute.
  void Fill(std::string_view labels, int first, int last, double base = 0, double slope = 1) {
    db::Points points;
    for (int minute = first; minute <= last; ++minute)
      points.emplace_back(Minute(minute), slope == 0 ? base : base + slope * minute);
    db_.Put(labels, points);
  }

  // The number of steps that were evaluated. The answer must be right.
  size_t Evaluated(std::string_view query, int first = 20, int last = 119, int step = 1) {
    const CacheProbe::Outcome outcome =
        probe_.Ask(*db_->Pin(), query, {Minute(first), Minute(last), step * kMinuteMs});
    EXPECT_EQ(outcome.with_cache, outcome.without_cache) << query;
    answer_ = outcome.with_cache;
    return outcome.evaluated_steps;
  }

  db::TestDb db_;
  CacheProbe probe_;
  std::string answer_;
};

TEST_F(ResultCacheTest, AMovingRangeEvaluatesOnlyItsNewSteps) {
  Fill("a_total", 0, 119);
  EXPECT_EQ(Evaluated("sum(rate(a_total[5m]))"), 100);
  EXPECT_EQ(Evaluated("sum(rate(a_total[5m]))"), 0);
  Fill("a_total", 120, 122);
  EXPECT_EQ(Evaluated("sum(rate(a_total[5m]))", 23, 122), 3);
  EXPECT_EQ(Evaluated("sum(rate(a_total[5m]))", 50, 60), 0);
  EXPECT_EQ(Evaluated("sum(rate(a_total[5m]))", 19, 122), 4);
}

TEST_F(ResultCacheTest, ALateSampleSpoilsExactlyTheWindowsThatHoldIt) {
  Fill("a", 0, 119);
  const std::pair<std::string_view, size_t> cases[] = {
      {"a", 5},
      {"sum_over_time(a[3m])", 3},
      {"sum_over_time(a[3m]) - sum_over_time(a[2m] offset 30m)", 5},
      {"a offset -48m", 0},
      {"sum_over_time(sum_over_time(a[2m])[4m:1m])", 6},
      {"a @ 1728000600", 0},    // Minute 10.
      {"a @ 1728003600", 100},  // Minute 60.
  };
  for (const auto& [query, spoiled] : cases) Evaluated(query);
  db_.Put("a", {{Minute(60), -1}, {Minute(200), -1}});
  for (const auto& [query, spoiled] : cases) EXPECT_EQ(Evaluated(query), spoiled) << query;
}

TEST_F(ResultCacheTest, FlushesAndCompactionsSpoilNothing) {
  Fill("a", 0, 119);
  ASSERT_OK(db_->Flush());
  Fill("b", 0, 119);
  Evaluated("a + b");
  ASSERT_OK(db_->Flush());
  const uint64_t blocks = db_->stats().blocks;
  db_.RunPeriodicTasks(kHourMs);
  ASSERT_LT(db_->stats().blocks, blocks);
  EXPECT_EQ(Evaluated("a + b"), 0);
}

TEST_F(ResultCacheTest, ADeleteSpoilsItsRangeEvenAfterItsTombstoneIsGone) {
  Fill("a", 0, 119);
  Evaluated("sum_over_time(a[1m])");
  ASSERT_OK(db_->Delete({SelectorOf("a")}, {Minute(40), Minute(42)}));
  ASSERT_OK(db_->CleanTombstones());
  ASSERT_EQ(db_->stats().tombstones, 0);
  EXPECT_EQ(Evaluated("sum_over_time(a[1m])"), 3);
}

TEST_F(ResultCacheTest, ARetentionCutoffSpoilsWhatItHasMovedThrough) {
  Fill("a", 0, 119);
  ASSERT_OK(db_->SetRetention({.keep_ms = kHourMs}));
  Evaluated("sum_over_time(a[1m])");
  Fill("a", 121, 121);
  EXPECT_EQ(Evaluated("sum_over_time(a[1m])"), 3);
}

TEST_F(ResultCacheTest, ADifferentLookbackOrPhaseIsADifferentQuery) {
  Fill("a", 0, 50);
  Evaluated("a", 20, 118, 2);
  EXPECT_EQ(Evaluated("a", 21, 119, 2), 50);
  probe_.options.lookback_ms = kHourMs;
  EXPECT_EQ(Evaluated("a", 20, 118, 2), 50);
}

TEST_F(ResultCacheTest, WhatDependsOnTheRangeIsNotCached) {
  Fill("a", 0, 119);
  for (const std::string_view query :
       {"a @ start()", "a @ end()", "a * range()", "a + start()", "sum_over_time(a[range()])",
        "stddev(a)", "topk(scalar(a), a)", "info(a)", "max_over_time(sort(a)[5m:])"}) {
    Evaluated(query);
    EXPECT_EQ(Evaluated(query), 100) << query;
  }
}

TEST_F(ResultCacheTest, AnInfoStaysOnlyWhileItsStepsAreInTheRange) {
  Fill("a", 0, 60);
  Evaluated("rate(a[5m])", 10, 50);
  EXPECT_EQ(Evaluated("rate(a[5m])", 12, 52), 2);
  EXPECT_EQ(Evaluated("rate(a[5m])", 12, 100), 48);
  EXPECT_THAT(answer_, HasSubstr("might not be a counter"));
  Evaluated("rate(a[5m])", 70, 110);
  EXPECT_THAT(answer_, Not(HasSubstr("might not be a counter")));
}

TEST_F(ResultCacheTest, AnInfoThatCountsStepsIsRight) {
  Fill(R"(b{le="1"})", 0, 119, 5);
  Fill(R"(b{le="+Inf"})", 0, 119);
  Evaluated("histogram_quantile(0.5, b)", 20, 60);
  EXPECT_EQ(Evaluated("histogram_quantile(0.5, b)", 20, 60), 0);
  Evaluated("histogram_quantile(0.5, b)", 20, 70);
  EXPECT_THAT(answer_, HasSubstr("over 51 samples"));
}

TEST_F(ResultCacheTest, SeriesThatClashOnlyInTheWholeRangeStillFail) {
  Fill("a", 0, 30);
  Fill(R"(a{__type__="gauge"})", 80, 119);
  Evaluated("delta(a[5m])", 20, 60);
  Evaluated("delta(a[5m])");
  EXPECT_THAT(answer_, HasSubstr("same labelset"));
}

TEST_F(ResultCacheTest, TheSampleLimitHoldsForTheWholeRange) {
  Fill(R"(a{i="1"})", 0, 119);
  Fill(R"(a{i="2"})", 0, 119);
  probe_.options.max_samples = 150;
  Evaluated("a", 20, 80);
  Evaluated("a");
  EXPECT_THAT(answer_, HasSubstr("--query.max-samples"));
}

TEST_F(ResultCacheTest, ATieThatTheRangeDecidesIsNotCached) {
  // Group y comes first only in a range that has its early series.
  Fill(R"(a{b="1",g="y"})", 0, 30, 1, 0);
  Fill(R"(a{b="2",g="x"})", 0, 119, 1, 0);
  Fill(R"(a{b="3",g="y"})", 0, 119, 1, 0);
  Evaluated("topk(1, max by (g) (a))");
  EXPECT_THAT(answer_, HasSubstr(R"(g="y")"));
  Evaluated("topk(1, max by (g) (a))", 60, 119);
  EXPECT_THAT(answer_, HasSubstr(R"(g="x")"));

  Evaluated("topk(1, a)");
  EXPECT_EQ(Evaluated("topk(1, a)", 60, 119), 0);
  Evaluated("topk(1, sum by (g) (a))", 20, 30);
  EXPECT_EQ(Evaluated("topk(1, sum by (g) (a))", 20, 30), 0);
}

// A longer range has more morsels, so its sums are added up in another order.
TEST_F(ResultCacheTest, ASumIsCachedOnlyIfItsOrderCannotShow) {
  std::mt19937_64 random(1);
  storage::StoreContents contents;
  for (int i = 0; i < 150; ++i) {
    for (int minute = 100; minute < 110; ++minute) {
      const auto put = [&](std::string_view name, int number, double value) {
        contents[LabelsOf(Cat(name, R"({i=")", number, R"("})"))].samples[Minute(minute)] =
            storage::FloatSample(value);
      };
      const double fraction = static_cast<double>(random() >> 11) * 0x1p-53;
      put("tame", i, fraction + 0.01);
      if (i >= 75) continue;
      put("wild", i, std::ldexp(fraction, i * 3));
      put("wild", i + 500, -std::ldexp(fraction, i * 3));
    }
  }
  ASSERT_OK(db::WriteAndWait(*db_, contents).status);
  for (const std::string_view query : {"sum(tame)", "avg(tame)"}) {
    Evaluated(query, 100, 109);
    EXPECT_EQ(Evaluated(query, 100, 800), 691);
  }
  Evaluated("sum(wild)", 100, 109);
  const std::string short_range = answer_;
  EXPECT_EQ(Evaluated("sum(wild)", 100, 800), 701);
  EXPECT_FALSE(answer_.starts_with(short_range));
}

TEST_F(ResultCacheTest, APairsCounterIsReusedUnlessASwitchShiftsIt) {
  for (const std::string_view name : {"same_total", "apart_total"}) {
    Fill(Cat(name, R"({prometheus_replica="a"})"), 0, 50, 1000, 1.1);
    Fill(Cat(name, R"({prometheus_replica="b"})"), 0, 119, name == "same_total" ? 1000 : 0.3, 1.1);
  }
  Evaluated("rate(same_total[5m])", 20, 100);
  Evaluated("rate(apart_total[5m])", 20, 100);
  EXPECT_EQ(Evaluated("rate(same_total[5m])", 70, 110), 11);
  EXPECT_EQ(Evaluated("rate(apart_total[5m])", 70, 110), 41);
}

TEST_F(ResultCacheTest, ASwitchAcrossALongGapIsNotMissed) {
  Fill(R"(a_total{prometheus_replica="a"})", 0, 30, 1000);
  Fill(R"(a_total{prometheus_replica="b"})", 100, 119, -100);
  Evaluated("rate(a_total[5m])", 20, 90);
  EXPECT_EQ(Evaluated("rate(a_total[5m])"), 100);
}

TEST_F(ResultCacheTest, AHitHasTheNoticeOfAPairThatIsNotJoined) {
  Fill(R"(up{replica="a"})", 0, 119);
  Fill(R"(up{replica="b"})", 0, 119);
  Evaluated("sum(up)");
  EXPECT_EQ(Evaluated("sum(up)"), 0);
  EXPECT_THAT(answer_, HasSubstr("--query.replica-label=replica"));
}

TEST_F(ResultCacheTest, StaysWithinItsSizeAndKeepsWhatIsUsed) {
  Fill("a", 0, 119);
  CacheProbe small(16 << 10);
  const auto cached_steps = [&](const std::string& query, int last = 100) {
    return small.Ask(*db_->Pin(), query, {Minute(1), Minute(last), kMinuteMs}).cached_steps;
  };
  cached_steps("a");
  for (int i = 0; i < 20; ++i) {
    cached_steps(Cat("a + ", i));
    EXPECT_EQ(cached_steps("a"), 100);
    EXPECT_LE(small.cache.bytes(), 16 << 10);
  }
  EXPECT_EQ(cached_steps("a + 0"), 0);
  cached_steps("-a", 1000);
  EXPECT_EQ(cached_steps("-a", 1000), 0);
}

}  // namespace
}  // namespace millrace::query_cache
