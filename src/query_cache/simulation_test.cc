// Changes a database at random, and after every change compares the answers to some dashboards'
// queries with the cache and without. Most samples and steps lie on whole minutes, so that samples
// are often exactly on the edge of a window.

#include <array>
#include <random>

#include <gmock/gmock.h>

#include "base/testing/simulation_seeds.h"
#include "base/testing/status_matchers.h"
#include "base/text.h"
#include "db/testing/test_db.h"
#include "query_cache/testing/cache_probe.h"

namespace millrace::query_cache {
namespace {

// In a template, $v is a vector, $s a selector, $r a range, $m a modifier and $f a range function.
constexpr auto kVectorTemplates = std::to_array<std::string_view>({
    "$s$m",
    "$f($s[$r]$m)",
    "$f($s[$r]$m)",
    "rate(c_total[$r]$m)",
    "rate(pair_total[$r]$m)",
    "delta(pair[$r]$m)",
    "increase(c_total[$r] anchored)",
    "rate(c_total[$r] smoothed)",
    "timestamp($s$m)",
    "absent($s$m)",
    "histogram_quantile(0.9, sum by (le) (rate(b_bucket[$r])))",
    "histogram_quantile(0.5, sum(rate(h[$r])))",
    "histogram_count(rate(h[$r]))",
    "histogram_count(h + h offset 3m)",
    "sum by (i) ($f($s[$r]))",
    "c_total / on (i) g$m",
});
constexpr auto kQueryTemplates = std::to_array<std::string_view>({
    "$v",
    "$v",
    "$v",
    "sum($v)",
    "avg($v)",
    "max($v)",
    "stddev($v)",
    "quantile(0.7, $v)",
    "count_values('v', $v)",
    "topk(1, $v)",
    "limitk(1, $v)",
    "topk(scalar(count(g)) - 1, $v)",
    "sort($v)",
    "scalar($v) + time()",
    "$v > 3",
    "$v or $v",
    "$v unless on (i) $v",
    "$v + on (i) $v",
    "$v * on (i) fill(1) $v",
    "label_replace($v, 'i', '0', 'i', '1')",
    "$f(($v)[$r:2m]$m)",
    "$f(($v)[$r:7m])",
    "max_over_time($f(($v)[$r:1m])[6m:3m])",
});
constexpr auto kSelectors = std::to_array<std::string_view>(
    {"c_total", "g", "g", "h", "pair", "pair_total", "{__name__=~'old|new'}", "g{i='1'}"});
constexpr auto kRanges = std::to_array<std::string_view>({"1m", "3m", "5m", "5m", "12m"});
constexpr auto kModifiers =
    std::to_array<std::string_view>({"", "", "", "", "", "", "", " offset 7m", " offset -4m",
                                     " @ $t", " @ $t offset 2m", " @ end()"});
constexpr auto kFunctions = std::to_array<std::string_view>(
    {"rate", "increase", "irate", "delta", "resets", "changes", "deriv", "avg_over_time",
     "sum_over_time", "max_over_time", "count_over_time", "last_over_time", "absent_over_time"});

constexpr auto kSeries = std::to_array<std::string_view>({
    R"(c_total{i="0"})",
    R"(c_total{i="1"})",
    R"(c_total{i="2"})",
    R"(g{i="0"})",
    R"(g{i="1"})",
    R"(g{i="2"})",
    R"(h{i="0"})",
    R"(h{i="1"})",
    R"(b_bucket{le="1"})",
    R"(b_bucket{le="+Inf"})",
    R"(pair{i="0",prometheus_replica="a"})",
    R"(pair{i="0",prometheus_replica="b"})",
    R"(pair_total{i="0",prometheus_replica="a"})",
    R"(pair_total{i="0",prometheus_replica="b"})",
    R"(old{i="0"})",
    R"(new{i="0"})",
});

struct SimulationReport {
  size_t hits = 0;
  size_t partial_hits = 0;
  size_t cached_steps = 0;
  size_t evaluated_steps = 0;
  std::string difference;  // The first.
};

class CacheSimulator {
 public:
  CacheSimulator(uint64_t seed, SimulationReport& report)
      : random_(seed), db_(seed), report_(report) {}

  CacheProbe& probe() { return probe_; }

  void Run(int rounds) {
    db_.options.partition_ms = 30 * kMinuteMs;
    db_.options.retention_grace_ms = 0;
    if (OneIn(3)) db_.options.retention = AnyRetention();
    ASSERT_OK(db_.Open());
    replica_base_ = OneIn(3) ? -500 : 0;
    Scrape(kHistoryMinutes);
    std::array<Panel, 5> panels;
    for (Panel& panel : panels) panel = NewPanel();
    for (int round = 0; round < rounds && report_.difference.empty(); ++round) {
      const std::shared_ptr<const storage::Queryable> before = Change();
      for (const Panel& panel : panels) Compare(*db_->Pin(), panel, round);
      // A slow query reads an older state than the cache has seen.
      if (before != nullptr) Compare(*before, panels[0], round);
    }
  }

 private:
  static constexpr int64_t kHistoryMinutes = 90;

  struct Panel {
    std::string query;
    int64_t step_ms;
    int64_t width_ms;
    bool dedup;
  };

  int64_t Below(int64_t end) { return static_cast<int64_t>(random_() % end); }
  bool OneIn(int64_t count) { return Below(count) == 0; }
  template <typename List>
  auto AnyOf(const List& list) {
    return list[Below(std::ssize(list))];
  }
  Timestamp PastMinute() { return now_ - Below(kHistoryMinutes) * kMinuteMs; }

  std::string Expand(std::string_view pattern) {
    std::string text;
    for (size_t i = 0; i < pattern.size(); ++i) {
      if (pattern[i] != '$') {
        text += pattern[i];
        continue;
      }
      const char kind = pattern[++i];
      text += kind == 't'   ? Cat(PastMinute() / kSecondMs)
              : kind == 'v' ? Expand(AnyOf(kVectorTemplates))
              : kind == 's' ? Expand(AnyOf(kSelectors))
              : kind == 'r' ? Expand(AnyOf(kRanges))
              : kind == 'm' ? Expand(AnyOf(kModifiers))
                            : Expand(AnyOf(kFunctions));
    }
    return text;
  }

  Panel NewPanel() {
    const int64_t step_ms = AnyOf(std::array{60, 60, 120, 150, 420}) * kSecondMs;
    return {Expand(AnyOf(kQueryTemplates)), step_ms, (25 + Below(40)) * kMinuteMs, !OneIn(6)};
  }

  db::RetentionPolicy AnyRetention() {
    db::RetentionPolicy policy = {.keep_ms = OneIn(3) ? 0 : (40 + Below(40)) * kMinuteMs};
    if (OneIn(2)) policy.rules.push_back({SelectorOf(R"({i="0"})"), (20 + Below(30)) * kMinuteMs});
    return policy;
  }

  // Counters follow the time, so that a late sample fits in, and reset every so often.
  storage::ModelSample SampleOf(size_t series, Timestamp time) {
    const std::string_view labels = kSeries[series];
    const bool is_pair = labels.starts_with("pair");
    const int64_t seconds = time / kSecondMs % (is_pair ? 6000 : 1500 + 240 * (series % 3));
    const auto count = static_cast<uint64_t>(seconds);
    if (OneIn(60)) return {.value = kStaleMarker};
    if (labels.starts_with("h") && !OneIn(150))
      return storage::HistogramSample(HistogramOf({count, count / 7, 3}));
    if (labels.starts_with("g")) {
      if (OneIn(12)) return {.value = AwkwardFloat(random_)};
      return storage::FloatSample(static_cast<double>(Below(9) - 2) / 3);
    }
    if (labels.starts_with("b"))
      return storage::FloatSample(time / kSecondMs % 9000 * (series - 7));
    const double base = labels.ends_with(R"("b"})") ? 1000 + replica_base_ : 1000;
    return storage::FloatSample(static_cast<double>(seconds) * 1.1 + (is_pair ? base : 0));
  }

  // Samples that have expired are refused, and the rest is stored.
  void Store(const storage::StoreContents& contents) {
    const absl::Status status = db::WriteAndWait(*db_, contents).status;
    ASSERT_OK(status);
  }

  void Scrape(int64_t minutes) {
    storage::StoreContents contents;
    for (int64_t minute = 0; minute < minutes; ++minute) {
      now_ += kMinuteMs;
      db_.clock.Advance(kMinuteMs);
      for (size_t series = 0; series < kSeries.size(); ++series) {
        if (OneIn(50)) down_until_[series] = now_ + Below(25) * kMinuteMs;
        // A metric that is renamed back and forth.
        const bool is_unused = kSeries[series].starts_with(now_ / kHourMs % 2 == 0 ? "new" : "old");
        if (now_ <= down_until_[series] || is_unused) continue;
        const Timestamp time = now_ - (kSeries[series].ends_with(R"("b"})") ? 20 * kSecondMs : 0);
        contents[LabelsOf(kSeries[series])].samples[time] = SampleOf(series, time);
      }
    }
    Store(contents);
  }

  // On a whole minute it mostly overwrites a sample.
  void WriteLate() {
    storage::StoreContents contents;
    const Timestamp time = PastMinute() + AnyOf(std::array{0, 0, 0, 1, -1, 30'000});
    for (size_t series = 0; series < kSeries.size(); ++series) {
      if (OneIn(2)) continue;
      contents[LabelsOf(kSeries[series])].samples[time] =
          OneIn(8) ? storage::FloatSample(2) : SampleOf(series, time + 5 * kSecondMs);
    }
    Store(contents);
  }

  void Delete() {
    const Timestamp start = PastMinute();
    const Selector selector =
        SelectorOf(AnyOf(std::array{R"({i="0"})", R"({i!="0"})", R"({prometheus_replica="a"})"}));
    ASSERT_OK(db_->Delete({selector}, {start, start + Below(8) * kMinuteMs}));
  }

  // The data that the short retention removes must not come back from the cache.
  void ShortenRetentionBriefly() {
    const db::RetentionPolicy usual = db_->retention();
    db::RetentionPolicy brief = {.keep_ms = 15 * kMinuteMs};
    if (OneIn(2)) brief = {.rules = {{SelectorOf(R"({i="0"})"), 15 * kMinuteMs}}};
    ASSERT_OK(db_->Flush());
    ASSERT_OK(db_->SetRetention(brief));
    ASSERT_OK(db_->EndRetentionGrace());
    ASSERT_OK(db_->SetRetention(usual));
  }

  // Returns the state before the change, unless the database was closed.
  std::shared_ptr<const storage::Queryable> Change() {
    const int64_t choice = Below(32);
    if (choice == 0) {
      db_.options.retention = db_->retention();
      OneIn(2) ? db_.Close() : db_.LosePower();
      EXPECT_OK(db_.Open());
      return nullptr;
    }
    if (choice == 1) {
      EXPECT_OK(db_->CleanTombstones());  // It would wait for a pinned state.
      return nullptr;
    }
    std::shared_ptr<const storage::Queryable> before = OneIn(4) ? db_->Pin() : nullptr;
    if (choice == 2) {
      EXPECT_OK(db_->SetRetention(AnyRetention()));
    } else if (choice == 3) {
      ShortenRetentionBriefly();
    } else if (choice < 7) {
      Delete();
    } else if (choice < 11) {
      EXPECT_OK(db_->Flush());
    } else if (choice < 14) {
      db_.RunPeriodicTasks();
    } else if (choice < 22) {
      WriteLate();
    } else {
      Scrape(1 + Below(6));
    }
    return before;
  }

  void Compare(const storage::Queryable& state, const Panel& panel, int round) {
    const Timestamp end = now_ - (OneIn(10) ? Below(30) * kMinuteMs : 0);
    const Timestamp start = (end - panel.width_ms) / panel.step_ms * panel.step_ms;
    probe_.dedup = panel.dedup;
    const CacheProbe::Outcome outcome = probe_.Ask(state, panel.query, {start, end, panel.step_ms});
    report_.cached_steps += outcome.cached_steps;
    report_.evaluated_steps += outcome.evaluated_steps;
    if (outcome.cached_steps > 0)
      ++(outcome.evaluated_steps == 0 ? report_.hits : report_.partial_hits);
    if (outcome.with_cache == outcome.without_cache || !report_.difference.empty()) return;
    report_.difference =
        Cat("round ", round, ": ", panel.query, " from ", start, " to ", end, " by ", panel.step_ms,
            "\nwith the cache:\n", outcome.with_cache, "\nwithout:\n", outcome.without_cache);
  }

  std::mt19937_64 random_;
  db::TestDb db_;
  CacheProbe probe_;
  SimulationReport& report_;
  Timestamp now_ = db::TestDb::kStart;
  double replica_base_ = 0;  // What replica b counts more than replica a.
  std::array<Timestamp, kSeries.size()> down_until_ = {};
};

TEST(CacheSimulation, EveryAnswerEqualsAnEvaluation) {
  const std::vector<uint64_t> seeds = SimulationSeeds(10);
  SimulationReport report;
  for (const uint64_t seed : seeds) {
    CacheSimulator(seed, report).Run(25);
    ASSERT_TRUE(report.difference.empty()) << "seed " << seed << ", " << report.difference;
  }
  RecordProperty("hits", Cat(report.hits));
  RecordProperty("partial_hits", Cat(report.partial_hits));
  RecordProperty("cached_steps", Cat(report.cached_steps));
  RecordProperty("evaluated_steps", Cat(report.evaluated_steps));
  EXPECT_GT(report.hits, 10 * seeds.size());
  EXPECT_GT(report.partial_hits, 10 * seeds.size());
  EXPECT_GT(4 * report.cached_steps, report.evaluated_steps);
}

bool IsCaught(const std::function<void(db::ReadMark&)>& fault) {
  SimulationReport report;
  for (uint64_t seed = 1; seed <= 10 && report.difference.empty(); ++seed) {
    CacheSimulator simulator(seed, report);
    simulator.probe().falsify = fault;
    simulator.Run(25);
  }
  return !report.difference.empty();
}

TEST(CacheSimulation, CatchesAValidationThatMissesOneChange) {
  EXPECT_TRUE(IsCaught([](db::ReadMark& mark) { ++mark.sequence; }));
}

TEST(CacheSimulation, CatchesAValidationThatIgnoresTheRetention) {
  EXPECT_TRUE(IsCaught([](db::ReadMark& mark) { mark.retention = {}; }));
}

}  // namespace
}  // namespace millrace::query_cache
