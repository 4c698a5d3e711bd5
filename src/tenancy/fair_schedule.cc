#include "tenancy/fair_schedule.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace millrace::tenancy {
namespace {

// A dashboard's refresh stays under this load, and a flood passes it in a fraction of a second.
constexpr double kBusyLoad = 0.5;
constexpr std::chrono::duration<double> kLoadMemory(2);
constexpr std::chrono::seconds kLongJob(1);
// Longer than the usual time between a dashboard's refreshes.
constexpr std::chrono::minutes kLaneMemory(5);
constexpr std::chrono::seconds kSweepInterval(10);

}  // namespace

void FairSchedule::Lane::Advance(Time now) {
  const auto level = static_cast<double>(running.size());
  load = level + (load - level) * std::exp((std::exchange(advanced_at, now) - now) / kLoadMemory);
}

bool FairSchedule::MustLeaveACore(const Lane& lane) const {
  return capacity_.cores != 0 && lanes_.size() > 1 && lane.load > kBusyLoad;
}

bool FairSchedule::MayStart(const Lane& lane, Time now) const {
  const size_t own = lane.running.size();
  if (running_ >= capacity_.threads) return false;
  if (own == 0 || !IsShared(lane)) return true;
  if (lane.max_running != 0 && own >= lane.max_running) return false;
  if (running_ >= capacity_.threads - capacity_.threads / 4) return false;
  if (!MustLeaveACore(lane) || running_ + 1 < capacity_.cores) return true;
  // One more job, so that a lane's quick jobs are not stuck behind its own long ones.
  return own < std::max<size_t>(capacity_.cores, 2) && now - lane.running.back() >= kLongJob;
}

void FairSchedule::ForgetIdleLanes(Time now) {
  if (now - swept_at_ < kSweepInterval) return;
  swept_at_ = now;
  std::erase_if(lanes_, [now](const auto& named) {
    const Lane& lane = named.second;
    return lane.running.empty() && lane.waiting.empty() && now - lane.advanced_at > kLaneMemory;
  });
}

bool FairSchedule::Add(const std::string& name, size_t max_running, Job job, Time now) {
  ForgetIdleLanes(now);
  Lane& lane = lanes_[name];
  lane.is_tenant = !name.empty();
  lane.max_running = max_running;
  lane.Advance(now);
  const size_t free_places = capacity_.max_waiting - std::min(waiting_, capacity_.max_waiting);
  const bool may_wait = free_places > (IsShared(lane) ? lane.waiting.size() : 0);
  if (!may_wait && !(lane.waiting.empty() && MayStart(lane, now))) return false;
  if (lane.waiting.empty()) backlog_.push_back(&lane);
  lane.waiting.push_back(std::move(job));
  ++waiting_;
  return true;
}

std::optional<FairSchedule::Turn> FairSchedule::Next(Time now) {
  if (running_ >= capacity_.threads) return std::nullopt;
  const auto rank = [](const Lane* lane) { return std::pair(lane->running.size(), lane->load); };
  Lane* chosen = nullptr;
  for (Lane* lane : backlog_) {
    lane->Advance(now);
    if (MayStart(*lane, now) && (chosen == nullptr || rank(lane) < rank(chosen))) chosen = lane;
  }
  if (chosen == nullptr) return std::nullopt;
  size_t cores = SIZE_MAX;
  if (MustLeaveACore(*chosen))
    cores = std::max<size_t>((capacity_.cores - 1) / (running_ + chosen->waiting.size()), 1);
  Turn turn = {std::move(chosen->waiting.front()), cores, chosen, now};
  chosen->waiting.pop_front();
  if (chosen->waiting.empty()) std::erase(backlog_, chosen);
  chosen->running.push_back(now);
  --waiting_;
  ++running_;
  return turn;
}

void FairSchedule::Finish(const Turn& turn, Time now) {
  Lane& lane = *turn.lane;
  lane.Advance(now);
  lane.running.erase(std::ranges::find(lane.running, turn.started));
  --running_;
}

}  // namespace millrace::tenancy
