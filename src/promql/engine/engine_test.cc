#include "promql/engine/engine.h"

#include <cmath>
#include <random>

#include <gtest/gtest.h>

#include "base/text.h"
#include "promql/parser/go_text.h"
#include "promql/parser/parser.h"
#include "storage/testing/model_store.h"

namespace millrace::promql {
namespace {

absl::StatusOr<QueryResult> RunQuery(const storage::Queryable& source, const std::string& query,
                                     QuerySteps steps, const QueryOptions& options = {}) {
  MR_ASSIGN(const ExprPtr expr, ParseQuery(query, {options.features}));
  return EvaluateRange(source, query, *expr, steps, options);
}

// The answer with the exact bits of its floats, or the error.
std::string AnswerText(const absl::StatusOr<QueryResult>& result) {
  if (!result.ok()) return std::string(result.status().message());
  std::string text;
  for (const ResultSeries& series : result->series) {
    text += FormatLabels(series.labels.view());
    for (const double value : series.values) text += Cat(" ", GoGeneralFloat(value));
    text += ";";
  }
  return text;
}

// Counters with three sets of timestamps, a sample every 10 seconds, resets and stale markers.
storage::ModelStore CounterFleet(int size, int samples) {
  std::mt19937_64 random(7);
  storage::ModelStore store;
  for (int i = 0; i < size; ++i) {
    storage::ModelSeries& series = store[Cat("c_total{g=\"", i % 2, "\",i=\"", i, "\"}")];
    double value = 0;
    for (int k = 0; k < samples; ++k) {
      value = random() % 20 == 0 ? 0 : value + static_cast<double>(random() % 1000) / 7;
      series.samples[k * 10'000 + i % 3].value = random() % 50 == 0 ? kStaleMarker : ToBits(value);
    }
  }
  return store;
}

constexpr QuerySteps kTwoMinutes = {0, 2 * kMinuteMs, 10 * kSecondMs};

TEST(Engine, GivesTheSameBitsWithConcurrentHelpers) {
  const storage::ModelStore store = CounterFleet(1000, 12);
  const std::unique_ptr<Executor> worker_pool = NewThreadPool("test", 4);
  for (const char* query : {"sum by (g) (rate(c_total[30s]))", "avg(c_total)", "stddev(c_total)",
                            "topk(3, c_total)", "quantile(0.3, c_total)"}) {
    const auto alone = RunQuery(store, query, kTwoMinutes);
    ASSERT_FALSE(alone.value().series.empty());
    EXPECT_EQ(AnswerText(RunQuery(store, query, kTwoMinutes, {.worker_pool = worker_pool.get()})),
              AnswerText(alone));
  }
}

TEST(Engine, JoinsThePiecesOfALargeAggregation) {
  storage::ModelStore store;
  for (int i = 1; i <= 1001; ++i)
    store[Cat("m{i=\"", i, "\"}")].samples[0] = storage::FloatSample(i);
  const std::pair<const char*, const char*> cases[] = {
      {"sum(m)", "{} 501501;"},
      {"avg(m)", "{} 501;"},
      {"count(m)", "{} 1001;"},
      {"max(m) - min(m)", "{} 1000;"},
      {"round(stdvar(m))", "{} 83500;"},
      {"quantile(0.5, m)", "{} 501;"},
      {"sum(topk(2, m))", "{} 2001;"},
      {"scalar(m == 999)", "{} 999;"},
      {"count_values('v', m * 0)", R"({v="0"} 1001;)"}};
  for (const auto& [query, answer] : cases) {
    EXPECT_EQ(AnswerText(RunQuery(store, query, {0, 0, 1})), answer) << query;
  }
}

TEST(Engine, GivesEachStepWhatItWouldGetAlone) {
  const storage::ModelStore store = CounterFleet(9, 60);
  for (const char* query :
       {"rate(c_total[45s])", "increase(c_total[20s])", "delta(c_total[45s])", "c_total",
        "max_over_time(c_total[45s])", "min_over_time(c_total[45s])",
        "last_over_time(c_total[15s])", "2 - c_total / (1 + c_total offset 20s)"}) {
    for (const int64_t step_ms : {7 * kSecondMs, 10 * kSecondMs, 200 * kSecondMs}) {
      const auto together = RunQuery(store, query, {0, 10 * kMinuteMs, step_ms});
      std::map<Labels, std::vector<double>> alone;
      for (Timestamp time = 0; time <= 10 * kMinuteMs; time += step_ms) {
        const auto step = RunQuery(store, query, {time, time, 1});
        for (const ResultSeries& s : step.value().series) alone[s.labels].push_back(s.values[0]);
      }
      ASSERT_EQ(together.value().series.size(), 9U);
      for (const ResultSeries& s : together->series) EXPECT_EQ(s.values, alone[s.labels]) << query;
    }
  }
}

TEST(Engine, AggregatesCountersThatStandStillOnlyWhereTheyHaveSamples) {
  storage::ModelStore store;
  for (const Timestamp second : {10, 20, 30, 40, 50, 60, 70, 80}) {
    const Timestamp time = second * kSecondMs;
    store["c_total{i='whole'}"].samples[time] = storage::FloatSample(1);
    if (second > 20) store["c_total{i='late'}"].samples[time] = storage::FloatSample(2);
    if (second != 50) store["c_total{i='gap'}"].samples[time] = storage::FloatSample(3);
    store["c_total{i='rising'}"].samples[time] = storage::FloatSample(second);
  }
  const std::pair<const char*, const char*> cases[] = {
      {"count(delta(c_total[20s]))", "{} 3 3 4 3 3 4 4;"},
      {"sum(delta(c_total[20s]))", "{} 20 20 20 20 20 20 20;"},
      {"sum(delta(c_total[20s]) + time())", "{} 80 110 180 170 200 300 340;"},
      {"count(delta(c_total[20s]) < time() - 55)", "{} 2 3 4;"}};
  for (const auto& [query, answer] : cases) {
    EXPECT_EQ(AnswerText(RunQuery(store, query, {0, 100 * kSecondMs, 10 * kSecondMs})), answer)
        << query;
  }
}

TEST(Engine, ChecksSeriesThatDifferOnlyInWhatItDrops) {
  storage::ModelStore store = CounterFleet(40, 1);
  store[R"(c_total{__type__="counter",g="0",i="0"})"].samples[0] = storage::FloatSample(1);
  store["a"].samples[0] = storage::FloatSample(1);
  store["b"].samples[10 * kMinuteMs] = storage::FloatSample(2);
  const QuerySteps steps = {0, 10 * kMinuteMs, 10 * kMinuteMs};
  const std::string clash = "vector cannot contain metrics with the same labelset";
  EXPECT_EQ(AnswerText(RunQuery(store, "-{__name__=~'a|b'}", steps)), "{} -1 -2;");
  EXPECT_EQ(AnswerText(RunQuery(store, "sum_over_time({__name__=~'a|b'}[1m])", steps)), clash);
  EXPECT_EQ(AnswerText(RunQuery(store, "sum(abs(c_total))", steps)), clash);
}

// Prometheus returns a series with two samples at one time.
TEST(Engine, RefusesAFloatAndAHistogramWithTheSameLabelsAtOneStep) {
  storage::ModelStore store;
  store["a"].samples[0] = storage::FloatSample(1);
  store["b"].samples[0] = storage::HistogramSample(HistogramOf({1, 2}));
  for (const char* query :
       {"-{__name__=~'a|b'}", "label_replace({__name__=~'a|b'}, '__name__', 'c', '', '')"}) {
    EXPECT_EQ(AnswerText(RunQuery(store, query, {0, 0, 1})),
              "vector cannot contain metrics with the same labelset");
  }
}

// The value of m is the time in seconds, sampled each 10 seconds up to `last_second`.
storage::ModelStore ClockUntil(int last_second) {
  storage::ModelStore store;
  for (int second = 0; second <= last_second; second += 10) {
    store["m"].samples[second * kSecondMs] = storage::FloatSample(second);
  }
  return store;
}

// Prometheus 3.12 returns nothing.
TEST(Engine, GivesAPinnedSubqueryToACallThatDependsOnTheStep) {
  const storage::ModelStore store = ClockUntil(100);
  const QuerySteps steps = {200 * kSecondMs, 300 * kSecondMs, 100 * kSecondMs};
  EXPECT_EQ(AnswerText(RunQuery(store, "predict_linear(m[30s:10s] @ 100, 5)", steps)),
            "{} 205 305;");
  EXPECT_EQ(AnswerText(RunQuery(
                store, "quantile_over_time(time() - 200 > bool 0, m[30s:10s] @ 100)", steps)),
            "{} 80 100;");
}

// Prometheus 3.12 reads a minute early at 180, where the subquery's first step is the query's own.
TEST(Engine, KeepsAPinnedSelectorInPlaceUnderASubqueryWithAnOffset) {
  const storage::ModelStore store = ClockUntil(600);
  for (const Timestamp time : {179 * kSecondMs, 180 * kSecondMs, 181 * kSecondMs}) {
    EXPECT_EQ(
        AnswerText(RunQuery(store, "max_over_time((m @ 500)[75s:1m] offset -1m)", {time, time, 1})),
        "{} 500;");
  }
}

TEST(Engine, TakesAPinnedTimestampFromWhatIsInReachWithAndWithoutTheOffset) {
  const storage::ModelStore store = ClockUntil(600);
  const std::pair<const char*, const char*> cases[] = {
      {"timestamp(m @ 500)", "{} 500;"},
      {"timestamp(m @ 500 offset 45s)", "{} 450;"},
      {"timestamp(m @ 500 offset -45s)", "{} 500;"},
      {"timestamp(m @ 500 offset 290s)", "{} 210;"},
      {"timestamp(m @ 500 offset 295s)", ""},
      {"timestamp(m @ 500 offset 6m)", ""},
      {"timestamp(m @ 880 offset -45s)", ""}};
  for (const auto& [query, answer] : cases) {
    EXPECT_EQ(AnswerText(RunQuery(store, query, {0, 0, 1})), answer) << query;
  }
}

// Prometheus 3.12 returns a number.
TEST(Engine, HasNoMedianDeviationForAWindowWithNaN) {
  storage::ModelStore store = ClockUntil(40);
  store["m"].samples[0] = storage::FloatSample(std::nan(""));
  const QuerySteps steps = {40 * kSecondMs, 50 * kSecondMs, 10 * kSecondMs};
  EXPECT_EQ(AnswerText(RunQuery(store, "mad_over_time(m[45s])", steps,
                                {.features = {.experimental_functions = true}})),
            "{} NaN 10;");
}

// Prometheus 3.12 leaves out the steps after the match.
TEST(Engine, FillsAGroupThatHadAMatchAtAnEarlierStep) {
  storage::ModelStore store = ClockUntil(20);
  store["many"].samples = {{0, storage::FloatSample(5)}, {10 * kSecondMs, {.value = kStaleMarker}}};
  EXPECT_EQ(AnswerText(RunQuery(store, "many + on () group_left () fill_left (1) m",
                                {0, 20 * kSecondMs, 10 * kSecondMs},
                                {.features = {.fill_modifiers = true}})),
            "{} 5 11 21;");
}

// Prometheus 3.12 panics.
TEST(Engine, SmoothsToNothingBeforeTheFirstSample) {
  const auto result = RunQuery(ClockUntil(20), "m smoothed offset 5s", {0, 0, 1},
                               {.features = {.extended_range_selectors = true}});
  EXPECT_EQ(AnswerText(result), "");
}

// Prometheus 3.12 accepts it.
TEST(Engine, RefusesAComputedOffsetBeforeARange) {
  EXPECT_EQ(AnswerText(RunQuery(storage::ModelStore(), "m offset (1m / 4)[1m]", {0, 0, 1})),
            "1:18: parse error: no offset modifiers allowed before range");
}

TEST(Engine, KeepsTheVarianceOfLargeCloseValuesAccurate) {
  storage::ModelStore store;
  for (int i = 0; i < 6; ++i) {
    store[Cat("m{i=\"", i, "\"}")].samples[0] = storage::FloatSample(1.8e9 + 15.234 * i);
  }
  const auto result = RunQuery(store, "stdvar(m)", {0, 0, 1});
  EXPECT_NEAR(result.value().series.at(0).values[0], 15.234 * 15.234 * 35 / 12, 1e-4);
}

TEST(Engine, NamesTheLimitThatAQueryPasses) {
  const storage::ModelStore store = CounterFleet(300, 12);
  MemoryBudget budget(30'000, "--memory");
  const std::atomic<bool> cancelled = true;
  const std::tuple<const char*, QueryOptions, const char*> cases[] = {
      {"c_total", {.max_samples = 100}, "--query.max-samples"},
      {"max_over_time(vector(1)[1y:1ms])", {}, "--query.max-samples"},
      {"c_total", {.context = {.memory = &budget}}, "--memory"},
      {"c_total", {.context = {.deadline = {}}}, "--query.timeout"},
      {"c_total", {.context = {.cancelled = &cancelled}}, "canceled"},
  };
  for (const auto& [query, options, limit] : cases) {
    const auto result = RunQuery(store, query, kTwoMinutes, options);
    EXPECT_TRUE(!result.ok() && AnswerText(result).find(limit) != std::string::npos) << limit;
  }
  EXPECT_EQ(budget.used(), 0U);
  EXPECT_TRUE(RunQuery(store, "sum by (g) (rate(c_total[1m]))", kTwoMinutes,
                       {.max_samples = 100, .context = {.memory = &budget}})
                  .ok())
      << "an aggregation holds its groups, and not its input";
}

TEST(Engine, CountsQueryableAndReadSamplesAtEachStep) {
  storage::ModelStore store;
  for (int k = 0; k < 100; ++k) store["m"].samples[k * 10'000] = storage::FloatSample(k);
  using Counts = std::vector<uint64_t>;
  const std::tuple<const char*, Counts, Counts> cases[] = {
      {"m", {1, 1, 1}, {1, 1, 1}},
      {"sum_over_time(m[1m])", {6, 6, 6}, {6, 2, 2}},
      {"sum_over_time(m[1m] @ 100)", {6, 6, 6}, {6, 0, 0}},
      {"sum_over_time(m[1m:20s])", {3, 3, 3}, {3, 1, 1}},
  };
  for (const auto& [query, queryable, read] : cases) {
    const auto result = RunQuery(store, query, {200'000, 259'000, 20'000},
                                 {.features = {.per_step_stats = true}, .count_samples = true});
    EXPECT_EQ(result.value().stats.total_queryable_samples_per_step, queryable) << query;
    EXPECT_EQ(result->stats.samples_read_per_step, read) << query;
    EXPECT_EQ(result->stats.samples_read, read[0] + read[1] + read[2]) << query;
  }
}

}  // namespace
}  // namespace millrace::promql
