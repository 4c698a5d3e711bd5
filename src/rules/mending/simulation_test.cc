// Delivers samples late and out of order, while the server misses steps, crashes and meets disk
// errors. A minute after the last of that, each recorded series must equal its expression.

#include <algorithm>
#include <random>

#include <absl/strings/str_replace.h>

#include "base/testing/simulation_seeds.h"
#include "base/text.h"
#include "rules/testing/test_rules.h"

namespace millrace::rules {
namespace {

constexpr char kSimulatedRules[] = R"(
groups:
  - name: first
    rules:
      - {record: early, expr: total * 2}
      - {record: total, expr: sum(gauge)}
      - {record: high, expr: gauge > 50}
      - {record: highs, expr: count(high)}
      - {record: rates, expr: 'sum by (i) (rate(counter[1m]))'}
      - {record: top, expr: 'topk(1, gauge)'}
      - {record: missing, expr: 'absent_over_time(gauge{i="0"}[30s])'}
      - {record: pinned, expr: 'gauge @ end() offset 1m'}
      - {record: buckets, expr: sum(latency)}
  - name: second
    interval: 40s
    query_offset: 5s
    rules:
      - {record: peak, expr: 'max_over_time(highs[2m]) + on() total'}
      - {record: spread, expr: 'stddev({__name__=~"rates|peak"})'}
      - {record: smooth, expr: 'avg_over_time(sum(rates)[1m:20s])'}
      - {record: median, expr: 'histogram_quantile(0.5, buckets)'}
)";

struct Delivery {
  Timestamp due;
  storage::StoreContents samples;
};

class RuleSimulation : public TestRules {
 public:
  explicit RuleSimulation(uint64_t seed)
      : TestRules(seed), random_(seed), is_pair_(seed % 2 == 0) {}

  // Returns the first difference.
  std::string Play() {
    Load(kSimulatedRules);
    Start();
    Pass(kMinuteMs);
    const Timestamp first = now();
    for (int scrape = 0; scrape < 40; ++scrape) Scrape(first + scrape * 15 * kSecondMs, scrape);
    while (!waiting_.empty()) {
      Misbehave();
      Deliver();
      Pass(5 * kSecondMs);
      if (db.fs.power_is_cut()) CrashAndStart();
    }
    db.fs.CutPowerAtCall(0);
    db.fs.FailCall(0);
    Pass(kMinuteMs);
    const std::shared_ptr<const Plan> plan = manager->plan();
    for (const Rule* one : plan->recording()) {
      std::string difference = FirstDifference(*one, {first, now() - kMinuteMs});
      if (!difference.empty()) return difference;
    }
    return "";
  }

  size_t crashes = 0;

 private:
  bool OneIn(uint64_t count) { return random_() % count == 0; }

  void Scrape(Timestamp time, int number) {
    for (int target = 0; target < 4; ++target) {
      if (OneIn(8)) continue;
      const std::string labels = is_pair_
                                     ? Cat("{i=\"", target / 2, "\",replica=\"", target % 2, "\"}")
                                     : Cat("{i=\"", target, "\"}");
      const Timestamp at = time + 1000 * target;
      const int64_t delay_ms = OneIn(4) ? random_() % (6 * kMinuteMs) : random_() % 10'000;
      const auto gauge = [&] {
        const FloatBits value = ToBits(static_cast<double>(random_() % 1000) / 10);
        return storage::ModelSample{OneIn(15) ? kStaleMarker : value};
      };
      storage::ModelStore store;
      store["gauge" + labels].samples[at] = gauge();
      store["counter" + labels].samples[at] = storage::FloatSample(number % 25 * (target + 1.1));
      const uint64_t count = number + target;
      store["latency" + labels].samples[at] = storage::HistogramSample(
          {.count = count + 1, .sum = ToBits(number), .positive = {{{target, 2}}, {count, 1}}});
      waiting_.push_back({at + delay_ms, store.contents});
      if (!OneIn(20)) continue;
      store["gauge" + labels].samples[at] = gauge();  // A correction.
      waiting_.push_back({at + delay_ms + 2 * kMinuteMs, store.contents});
    }
  }

  void Deliver() {
    std::ranges::shuffle(waiting_, random_);
    std::erase_if(waiting_, [&](const Delivery& one) {
      return one.due <= now() && db::WriteAndWait(*db, one.samples).status.ok();
    });
  }

  void Misbehave() {
    if (OneIn(40)) db.fs.CutPowerAtCall(1 + random_() % 20);
    if (OneIn(30)) db.fs.FailCall(1 + random_() % 10);
    if (OneIn(50)) db.clock.Advance(random_() % kMinuteMs);
    if (OneIn(20)) {
      Load(absl::StrReplaceAll(
          kSimulatedRules,
          {{"query_offset: 5s", OneIn(2) ? "query_offset: 5s" : "query_offset: 50s"}}));
    }
    if (OneIn(40)) db->Flush().IgnoreError();
  }

  void CrashAndStart() {
    Crash(/*loses_power=*/OneIn(2));
    ++crashes;
    db.clock.Advance(OneIn(2) ? 0 : random_() % (3 * kMinuteMs));
    Start();
  }

  std::mt19937_64 random_;
  const bool is_pair_;
  std::vector<Delivery> waiting_;
};

TEST(MendingSimulation, EachRecordedSeriesEqualsItsExpression) {
  const std::vector<uint64_t> seeds = SimulationSeeds(2);
  size_t crashes = 0;
  for (const uint64_t seed : seeds) {
    RuleSimulation simulation(seed);
    ASSERT_EQ(simulation.Play(), "") << "seed " << seed;
    crashes += simulation.crashes;
  }
  EXPECT_GE(crashes, seeds.size() - 1);
}

}  // namespace
}  // namespace millrace::rules
