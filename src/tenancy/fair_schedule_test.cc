#include "tenancy/fair_schedule.h"

#include <list>

#include <gmock/gmock.h>

#include "tenancy/rate_limit.h"

namespace millrace::tenancy {
namespace {

using namespace std::chrono_literals;

class Lanes {
 public:
  explicit Lanes(const Capacity& capacity) : schedule_(capacity) {}

  // Returns how many were taken.
  int Add(const std::string& lane, int count, size_t max_running = 0) {
    int taken = 0;
    for (int i = 0; i < count; ++i) {
      const auto job = [this, lane](size_t) { started_ = lane; };
      taken += schedule_.Add(lane, max_running, job, now_) ? 1 : 0;
      Pass(0s);
    }
    return taken;
  }
  void Pass(std::chrono::milliseconds time) {
    now_ += time;
    while (std::optional<FairSchedule::Turn> turn = schedule_.Next(now_)) {
      turn->job(turn->cores);
      last_cores = turn->cores;
      running_.emplace_back(started_, *std::move(turn));
    }
  }
  void Finish(const std::string& lane, int count = 1) {
    for (int i = 0; i < count; ++i) {
      const auto oldest = std::ranges::find(running_, lane, &Running::first);
      schedule_.Finish(oldest->second, now_);
      running_.erase(oldest);
      Pass(0s);
    }
  }
  int64_t Runs(const std::string& lane) const {
    return std::ranges::count(running_, lane, &Running::first);
  }

  size_t last_cores = 0;

 private:
  using Running = std::pair<std::string, FairSchedule::Turn>;

  FairSchedule schedule_;
  FairSchedule::Time now_;
  std::string started_;
  std::list<Running> running_;
};

TEST(FairSchedule, WithoutTenantsTakesEveryThreadAndPlace) {
  Lanes lanes({.threads = 8, .max_waiting = 10, .cores = 2});
  EXPECT_EQ(lanes.Add("", 30), 18);
  lanes.Pass(10s);
  lanes.Finish("", 3);
  EXPECT_EQ(lanes.Runs(""), 8);
  EXPECT_EQ(lanes.last_cores, SIZE_MAX);
}

TEST(FairSchedule, FloodsLeaveThreadsAndPlacesForOthers) {
  Lanes lanes({.threads = 8, .max_waiting = 16});
  EXPECT_EQ(lanes.Add("a", 100), 6 + 8);
  EXPECT_EQ(lanes.Add("b", 100), 1 + 4);
  EXPECT_EQ(lanes.Add("quiet", 2), 2);
  EXPECT_EQ(lanes.Runs("quiet"), 1);
}

TEST(FairSchedule, AFreeThreadGoesToTheLaneThatRunsFewest) {
  Lanes lanes({.threads = 8, .max_waiting = 100});
  lanes.Add("a", 30);
  lanes.Add("b", 10);
  lanes.Finish("a", 6);
  EXPECT_EQ(lanes.Runs("a"), 3);
  EXPECT_EQ(lanes.Runs("b"), 3);
}

TEST(FairSchedule, OfEqualLanesTheOneThatUsedLessTimeGoesFirst) {
  Lanes lanes({.threads = 1, .max_waiting = 100});
  lanes.Add("a", 10);
  lanes.Add("b", 1);
  lanes.Pass(100ms);
  lanes.Finish("a");
  EXPECT_EQ(lanes.Runs("b"), 1);
}

TEST(FairSchedule, KeepsToALanesOwnLimit) {
  Lanes lanes({.threads = 8, .max_waiting = 100});
  lanes.Add("a", 10, /*max_running=*/2);
  lanes.Finish("a");
  EXPECT_EQ(lanes.Runs("a"), 2);
}

TEST(FairSchedule, ABusyLaneLeavesACoreOnlyWhileAnotherIsInUse) {
  Lanes lanes({.threads = 20, .max_waiting = 1000, .cores = 4});
  lanes.Add("loud", 400);
  lanes.Pass(500ms);
  lanes.Finish("loud", 15);
  EXPECT_EQ(lanes.Runs("loud"), 15);

  lanes.Add("quiet", 1);
  lanes.Finish("quiet");
  lanes.Finish("loud", 15);
  EXPECT_EQ(lanes.Runs("loud"), 3);
  EXPECT_EQ(lanes.last_cores, 1);
  lanes.Add("quiet", 3);
  EXPECT_EQ(lanes.Runs("quiet"), 3);
  EXPECT_EQ(lanes.last_cores, SIZE_MAX);
  lanes.Finish("quiet", 3);

  // Its own long jobs let one more start.
  lanes.Pass(1s);
  EXPECT_EQ(lanes.Runs("loud"), 4);
  lanes.Pass(6min);
  EXPECT_EQ(lanes.Runs("loud"), 4);
  lanes.Add("loud", 1);
  EXPECT_EQ(lanes.Runs("loud"), 15);
}

TEST(RateLimit, PassesItsRateOverTimeWhateverTheSizeOfARequest) {
  for (const uint64_t size : {1, 70, 5000}) {
    RateLimit limit;
    limit.set_per_second(100);
    uint64_t passed = 0;
    for (RateLimit::Time now; now < RateLimit::Time(1000s); now += 100ms) {
      while (limit.TryTake(size, now)) passed += size;
    }
    EXPECT_NEAR(passed, 100 * (1000 + RateLimit::kBurstSeconds), size + 10) << size;
  }
}

}  // namespace
}  // namespace millrace::tenancy
