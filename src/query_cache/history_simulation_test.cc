// Changes a database of several days at random. After every change, queries over long ranges must
// give the same bits with summaries and the cache as with neither. Many samples lie exactly on the
// edge of an hour, and many windows begin or end there.

#include <array>
#include <limits>
#include <random>

#include <gmock/gmock.h>

#include "base/testing/simulation_seeds.h"
#include "base/testing/status_matchers.h"
#include "base/text.h"
#include "db/testing/test_db.h"
#include "query_cache/testing/cache_probe.h"

namespace millrace::query_cache {
namespace {

struct HistorySeries {
  std::string_view labels;
  int64_t phase_ms;
  int64_t interval_ms = kMinuteMs;
};

constexpr auto kHistorySeries = std::to_array<HistorySeries>({
    {R"(c_total{i="0"})", 0},
    {R"(c_total{i="1"})", 47'000},
    {R"(c_total{i="2"})", 1, 5 * kMinuteMs},  // Too sparse for summaries by the hour.
    {R"(started_total{i="0"})", 20'000},
    {R"(g{i="0"})", 0},
    {R"(g{i="1"})", 59'999},
    {R"(level{i="0"})", 0},
    {R"(h{i="0"})", 0, 2 * kMinuteMs},
    {R"(pair_total{i="0",prometheus_replica="a"})", 0},
    {R"(pair_total{i="0",prometheus_replica="b"})", 25'000},
    {R"(pair_h{i="0",prometheus_replica="a"})", 50'000, 2 * kMinuteMs},
    {R"(pair_h{i="0",prometheus_replica="b"})", 0, 2 * kMinuteMs},
    {R"(pair_total{i="1",prometheus_replica="b"})", 9'000},
});
constexpr auto kHistoryMetrics =
    std::to_array<std::string_view>({"c_total", "c_total", "started_total", "g", "g", "level", "h",
                                     "pair_total", "pair_total", "pair_h"});
constexpr auto kHistoryFunctions = std::to_array<std::string_view>(
    {"rate", "rate", "rate", "increase", "delta", "resets", "changes", "irate", "avg_over_time",
     "sum_over_time", "max_over_time", "min_over_time", "count_over_time", "last_over_time",
     "first_over_time", "present_over_time", "ts_of_last_over_time"});
constexpr auto kHistoryRanges =
    std::to_array<std::string_view>({"5m", "5m", "4m50s", "1h", "1h15s", "1h1m", "3h", "3h15s",
                                     "3h5m", "100m", "1d", "1d1m", "50h"});

struct HistoryReport {
  uint64_t decoded_samples = 0;
  uint64_t summarized_samples = 0;
  size_t cached_steps = 0;
  std::string difference;  // The first.
};

class HistorySimulator {
 public:
  HistorySimulator(uint64_t seed, HistoryReport& report)
      : random_(seed), db_(seed), report_(report) {
    probe_.options.features.start_timestamps = true;
  }

  CacheProbe& probe() { return probe_; }

  void Run(int rounds) {
    db_.options.partition_ms = Pick(std::array{12, 24, 96, 96}) * kHourMs;
    db_.options.retention_grace_ms = 0;
    ASSERT_OK(db_.Open());
    standby_base_ = Chance(4) ? -500 : 0;
    Scrape(kHistoryHours * 60 + Upto(60));
    ASSERT_OK(db_->Flush());
    std::array<Question, 8> questions;
    for (Question& question : questions) question = NewQuestion();
    for (int round = 0; round < rounds && report_.difference.empty(); ++round) {
      for (const Question& question : questions) Ask(question, round);
      for (size_t i = 0; i < questions.size() / 2; ++i) questions[i] = NewQuestion();
      Change();
    }
  }

 private:
  static constexpr int64_t kHistoryHours = 80;

  struct Question {
    std::string query;
    int64_t step_ms;
    int64_t phase_ms;
    int64_t width_ms;
  };

  int64_t Upto(int64_t end) { return static_cast<int64_t>(random_() % end); }
  bool Chance(int64_t one_in) { return Upto(one_in) == 0; }
  template <typename List>
  typename List::value_type Pick(const List& list) {
    return list[Upto(std::ssize(list))];
  }
  Timestamp PastTime() {
    const Timestamp hour = now_ / kHourMs * kHourMs - Upto(kHistoryHours) * kHourMs;
    return hour - (Chance(2) ? Pick(std::array{0, 0, 1, -1}) : Upto(60) * kMinuteMs);
  }

  Question NewQuestion() {
    const std::string offset = Chance(6) ? Cat(" offset ", Upto(200), "m") : "";
    const auto call = [&](std::string_view argument) {
      return Cat(Pick(kHistoryFunctions), "(", argument, ")");
    };
    std::string query =
        Chance(8) ? Cat(Pick(kHistoryMetrics), offset)
                  : call(Cat(Pick(kHistoryMetrics), "[", Pick(kHistoryRanges), "]", offset));
    if (Chance(10)) query = call(Cat("(", query, ")[9h:1h]"));
    if (Chance(10)) query = Cat("histogram_count(sum(", query, ")) or sum(", query, ")");
    const int64_t step_ms = Pick(std::array{10, 60, 60, 180, 180, 100, 1440}) * kMinuteMs;
    const int64_t steps = Chance(6) ? 0 : std::min<int64_t>(kHistoryHours * kHourMs / step_ms, 30);
    return {query, step_ms, Chance(4) ? Upto(step_ms) : 0, steps * step_ms};
  }

  // Counters follow the time, so that a late sample fits in, and reset every so often.
  storage::ModelSample SampleOf(size_t series, Timestamp time) {
    const std::string_view labels = kHistorySeries[series].labels;
    const int64_t life_ms =
        labels.starts_with("pair") ? 31 * kHourMs : (7 + 10 * series) * kHourMs / 2;
    const auto age = static_cast<uint64_t>(time % life_ms / kSecondMs);
    if (Chance(1500)) return {.value = kStaleMarker};
    if (labels.find("h{") != labels.npos && !Chance(3000))
      return storage::HistogramSample(HistogramOf({age, age / 7, 3}));
    if (Chance(1500)) {
      constexpr double kInfinite = std::numeric_limits<double>::infinity();
      return storage::FloatSample(Pick(std::array{std::nan(""), kInfinite, -0.0, 1e15, 5.0}));
    }
    if (labels.starts_with("g")) return storage::FloatSample(static_cast<double>(Upto(9) - 2) / 3);
    const uint64_t level = age / 20'000;
    if (labels.starts_with("level")) return storage::FloatSample(static_cast<double>(level));
    const double base = labels.ends_with(R"("b"})") ? 1000 + standby_base_ : 1000;
    storage::ModelSample sample = storage::FloatSample(static_cast<double>(age) * 1.1 +
                                                       (labels.starts_with("pair") ? base : 0));
    if (labels.starts_with("started")) sample.start_time = time - time % (life_ms / 3);
    return sample;
  }

  void Scrape(int64_t minutes) {
    storage::StoreContents contents;
    const Timestamp from = now_;
    now_ += minutes * kMinuteMs;
    db_.clock.Advance(minutes * kMinuteMs);
    for (size_t series = 0; series < kHistorySeries.size(); ++series) {
      const auto [labels, phase_ms, interval_ms] = kHistorySeries[series];
      auto& samples = contents[LabelsOf(labels)].samples;
      for (Timestamp due = from - from % interval_ms + interval_ms; due <= now_;
           due += interval_ms) {
        if (Chance(700)) down_until_[series] = due + Upto(Chance(3) ? 900 : 9) * kMinuteMs;
        const Timestamp time = due - phase_ms - (Chance(30) ? Upto(40) : 0);
        if (due > down_until_[series]) samples[time] = SampleOf(series, time);
      }
    }
    ASSERT_OK(db::WriteAndWait(*db_, contents).status);
  }

  // A few samples, or many hours of them sent again.
  void WriteLate() {
    storage::StoreContents contents;
    const int64_t count = Chance(4) ? 700 : 1 + Upto(3);
    const Timestamp end = PastTime() - (Chance(3) ? Pick(std::array{30'000, 300'000}) : 0);
    const int64_t lead_ms = Chance(2) ? 9 : kHourMs;  // Counts that are ahead make a reset.
    for (size_t series = 0; series < kHistorySeries.size(); ++series) {
      for (int64_t i = Chance(2) ? 0 : count; i < count; ++i) {
        const Timestamp time = end - i * (count > 3 ? kMinuteMs : 7 * kHourMs);
        contents[LabelsOf(kHistorySeries[series].labels)].samples[time] =
            SampleOf(series, time + lead_ms);
      }
    }
    ASSERT_OK(db::WriteAndWait(*db_, contents).status);
  }

  void Change() {
    const int64_t choice = Upto(16);
    if (choice == 0) {
      db_.options.retention = db_->retention();
      db_.LosePower();
      ASSERT_OK(db_.Open());
    } else if (choice == 1) {
      ASSERT_OK(db_->CleanTombstones());
    } else if (choice == 2) {
      db::RetentionPolicy policy = {.keep_ms = (60 + Upto(30)) * kHourMs + Upto(2)};
      policy.rules.push_back({SelectorOf(R"({i="1"})"), (2000 + Upto(2000)) * kMinuteMs});
      ASSERT_OK(db_->SetRetention(policy));
    } else if (choice < 6) {
      const int64_t width_ms = Pick(std::array{0, 1, 7, 60, 400}) * kMinuteMs;
      // Often it spares just the last sample of an hour, or its last five minutes.
      const Timestamp start =
          PastTime() - (Chance(2) ? width_ms + Pick(std::array{1, 300'000}) : 0);
      const auto selector =
          Pick(std::array{R"({i="0"})", R"({i!="0"})", R"({prometheus_replica="a"})"});
      ASSERT_OK(db_->Delete({SelectorOf(selector)}, {start, start + width_ms}));
    } else if (choice < 8) {
      ASSERT_OK(db_->Flush());
    } else if (choice < 10) {
      db_.RunPeriodicTasks();
    } else if (choice < 14) {
      WriteLate();
    } else {
      Scrape(1 + Upto(700));
    }
  }

  void Ask(const Question& question, int round) {
    const auto [query, step_ms, phase_ms, width_ms] = question;
    const Timestamp end = now_ / step_ms * step_ms - phase_ms;
    const CacheProbe::Outcome outcome =
        probe_.Ask(*db_->Pin(), query, {end - width_ms, end, step_ms});
    report_.decoded_samples += outcome.decoded_samples;
    report_.summarized_samples += outcome.summarized_samples;
    report_.cached_steps += outcome.cached_steps;
    if (outcome.with_cache == outcome.without_cache || !report_.difference.empty()) return;
    const size_t same = std::ranges::mismatch(outcome.with_cache, outcome.without_cache).in1 -
                        outcome.with_cache.begin();
    const size_t line = outcome.with_cache.rfind('\n', same - 1) + 1;
    report_.difference =
        Cat("round ", round, ": ", query, " from ", end - width_ms, " to ", end, " by ", step_ms,
            "\nwith both:\n", outcome.with_cache.substr(line, 300), "\nwith neither:\n",
            outcome.without_cache.substr(line, 300));
  }

  std::mt19937_64 random_;
  db::TestDb db_;
  CacheProbe probe_;
  HistoryReport& report_;
  Timestamp now_ = db::TestDb::kStart;
  double standby_base_ = 0;  // What replica b counts more than replica a.
  std::array<Timestamp, kHistorySeries.size()> down_until_ = {};
};

TEST(HistorySimulation, EveryAnswerEqualsOneFromSamples) {
  const std::vector<uint64_t> seeds = SimulationSeeds(3);
  HistoryReport report;
  for (const uint64_t seed : seeds) {
    HistorySimulator(seed, report).Run(16);
    ASSERT_TRUE(report.difference.empty()) << "seed " << seed << ", " << report.difference;
  }
  RecordProperty("decoded_samples", Cat(report.decoded_samples));
  RecordProperty("summarized_samples", Cat(report.summarized_samples));
  EXPECT_GT(5 * report.summarized_samples, report.decoded_samples);
  EXPECT_GT(report.cached_steps, 0);
}

bool IsFaultCaught(const FoldFault& fault) {
  HistoryReport report;
  for (uint64_t seed = 1; seed <= 3 && report.difference.empty(); ++seed) {
    HistorySimulator simulator(seed, report);
    simulator.probe().falsify_fold = fault;
    simulator.Run(16);
  }
  return !report.difference.empty();
}

TEST(HistorySimulation, CatchesASummaryThatCountsOneSampleTooMany) {
  EXPECT_TRUE(
      IsFaultCaught([](auto /*values*/, auto hidden) { hidden.back() += hidden.back() > 0; }));
}

TEST(HistorySimulation, CatchesASummaryWhoseValueIsOffInItsLastBit) {
  EXPECT_TRUE(IsFaultCaught([](auto values, auto /*hidden*/) {
    if (!values.empty() && std::isnormal(FromBits(values.back()))) values.back() ^= 1;
  }));
}

TEST(HistorySimulation, PassesWhenThePlantedFaultChangesNothing) {
  HistoryReport report;
  HistorySimulator simulator(1, report);
  simulator.probe().falsify_fold = [](auto /*values*/, auto /*hidden*/) {};
  simulator.Run(4);
  EXPECT_EQ(report.difference, "");
  EXPECT_GT(report.summarized_samples, 0);
}

}  // namespace
}  // namespace millrace::query_cache
