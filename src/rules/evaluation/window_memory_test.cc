#include <random>

#include "base/testing/simulation_seeds.h"
#include "base/text.h"
#include "rules/testing/test_rules.h"

namespace millrace::rules {
namespace {

// Each step of rules over a day, while samples come late, and are flushed and deleted.
class LongWindows : public TestRules {
 public:
  explicit LongWindows(uint64_t seed) : TestRules(seed), random_(seed), is_pair_(seed % 2 == 0) {
    options.mend_window_ms = 0;
    LoadGroup(
        "{record: mean, expr: 'avg_over_time(x[1d])'}, "
        "{record: range, expr: 'max_over_time(x[1d]) - min_over_time(x[1d] offset 5m)'}, "
        "{record: growth, expr: 'increase(x[1d]) / count_over_time(x[1d])'}, "
        "{record: chained, expr: 'sum_over_time(mean[8h])'}",
        "interval: 2m");
    Start();
    for (int series = 0; series < 3; ++series) {
      db::Points points;
      for (Timestamp time = now() - 26 * kHourMs; time < now(); time += 2 * kMinuteMs)
        points.emplace_back(time + series, ValueAt(time));
      db.Put(Name(series), points);
    }
    EXPECT_OK(db->Flush());
  }

  std::string Play() {
    for (int step = 0; step < 80; ++step) {
      for (int series = 0; series < (step < 40 ? 3 : 4); ++series) {
        if (!OneIn(10)) db.Put(Name(series), {{now() + series, ValueAt(now())}});
      }
      if (OneIn(5)) db.Put(Name(0), {{now() - Age(20 * kMinuteMs), 0.1}});
      if (OneIn(40)) db.Put(Name(1), {{now() - Age(kDayMs), 1e7}});
      if (OneIn(10)) db.Put(Name(2), {{now() - Age(kMinuteMs), FromBits(kStaleMarker)}});
      if (OneIn(30)) db->Flush().IgnoreError();
      if (step == 72)
        db->Delete({SelectorOf("x")}, {now() - 9 * kHourMs, now() - 8 * kHourMs}).IgnoreError();
      Pass(2 * kMinuteMs, 2 * kMinuteMs);
      const std::shared_ptr<const Plan> plan = manager->plan();
      for (const Rule* one : plan->recording()) {
        const Timestamp last_step = one->state->begun;
        std::string difference = FirstDifference(*one, {last_step, last_step});
        if (!difference.empty()) return difference;
      }
    }
    return "";
  }

 private:
  bool OneIn(uint64_t count) { return random_() % count == 0; }
  int64_t Age(int64_t most_ms) { return static_cast<int64_t>(random_() % most_ms); }
  std::string Name(int series) const {
    return is_pair_ ? Cat("x{i=\"", series / 2, "\",replica=\"", series % 2, "\"}")
                    : Cat("x{i=\"", series, "\"}");
  }
  // A counter that restarts every seven hours.
  double ValueAt(Timestamp time) {
    return static_cast<double>(time % (7 * kHourMs) + Age(1000)) / 100;
  }

  std::mt19937_64 random_;
  const bool is_pair_;
};

TEST(WindowSimulation, AKeptWindowGivesTheAnswerOfTheStore) {
  for (const uint64_t seed : SimulationSeeds(2)) {
    LongWindows simulation(seed);
    ASSERT_EQ(simulation.Play(), "") << "seed " << seed;
    EXPECT_GT(simulation.rule("mean").state->windows.reuses(), 30) << "seed " << seed;
    EXPECT_EQ(simulation.rule("growth").state->windows.reuses() > 0, seed % 2 != 0);
  }
}

}  // namespace
}  // namespace millrace::rules
