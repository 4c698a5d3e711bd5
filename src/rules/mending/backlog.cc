#include "rules/mending/backlog.h"

#include <algorithm>

#include "storage/dedup/replica_choice.h"

namespace millrace::rules {
namespace {

constexpr int64_t kLongestQuietMs = 10 * kSecondMs;
constexpr int64_t kLongestWaitMs = 30 * kSecondMs;
constexpr int64_t kRecheckIntervalMs = 40 * kSecondMs;
constexpr int64_t kSlowRecheckIntervalMs = 5 * kMinuteMs;
// Steps this close are cheaper in one query than in two.
constexpr int64_t kBridgedSteps = 8;

}  // namespace

void Pace::Note(int64_t taken, std::chrono::steady_clock::duration elapsed, size_t series) {
  constexpr int64_t kMostSteps = 50'000;
  constexpr int64_t kMostSamples = 1'000'000;
  is_slow_ = elapsed > std::chrono::seconds(2);
  if (is_slow_) {
    steps_ = std::min(steps_, taken) / 2;
  } else if (taken == steps_ && elapsed < std::chrono::milliseconds(500)) {
    steps_ *= 4;
  }
  const int64_t most = std::min(kMostSteps, kMostSamples / static_cast<int64_t>(series + 1));
  steps_ = std::max<int64_t>(std::min(steps_, most), 1);
}

void Backlog::Add(TimeRange times, const Grid& grid, Timestamp now) {
  const TimeRange steps = grid.StepsIn(times);
  if (steps.empty()) return;
  changed.Add(steps, kBridgedSteps * grid.interval_ms);
  quiet_at = now + std::min(kLongestQuietMs, 2 * grid.interval_ms);
  if (!overdue_at) overdue_at = now + kLongestWaitMs;
}

void Backlog::AddNow(TimeRange times, const Grid& grid) {
  changed.Add(grid.StepsIn(times), kBridgedSteps * grid.interval_ms);
}

void Backlog::NoteProvisional(Timestamp step, Timestamp now) {
  if (provisional.empty()) recheck_at = now + kRecheckIntervalMs;
  provisional.Extend({step, step});
}

// A step is checked again and again, until no later sample can bear on it.
void Backlog::Recheck(Timestamp arrived, const Grid& grid, Timestamp now) {
  if (provisional.empty() || (now < recheck_at && now >= recheck_at - kSlowRecheckIntervalMs))
    return;
  unverified.Add(provisional, grid.interval_ms);
  provisional.min = std::max(provisional.min, arrived - storage::RangeForChoice({0, 0}).max);
  if (provisional.empty()) provisional = TimeRange::Empty();
  recheck_at = now + (pace.is_slow() ? kSlowRecheckIntervalMs : kRecheckIntervalMs);
}

TimeSet& Backlog::StepsOf(Cause cause) {
  if (cause == Cause::kChanged) return changed;
  return cause == Cause::kDisputed ? disputed : unverified;
}

TimeRange Backlog::Take(Cause cause, const TimeSet& allowed, const Grid& grid, Timestamp now) {
  changed.KeepOnly(allowed);
  unverified.KeepOnly(allowed);
  disputed.KeepOnly(allowed);
  // Steps whose inputs are still arriving must wait for those, and are checked then.
  if (cause == Cause::kDisputed) {
    for (const TimeRange times : changed.ranges()) disputed.Remove(times);
  }
  // A time that is too far ahead was set before the clock went back.
  const auto is_ahead = [now](Timestamp time) { return now < time && time < now + kHourMs; };
  const bool waits =
      cause == Cause::kChanged && is_ahead(std::min(quiet_at, overdue_at.value_or(kMaxTime)));
  if (waits || is_ahead(retry_at)) return TimeRange::Empty();

  TimeSet& from = StepsOf(cause);
  TimeRange steps = TimeRange::Empty();
  for (const TimeRange times : from.ranges()) {
    const TimeRange ready = grid.StepsIn(times.Intersect({.max = settled}));
    if (!ready.empty()) steps = ready;
  }
  if (steps.empty()) {
    from.Remove({.max = settled});
  } else {
    steps.min = std::max(steps.min, steps.max - (pace.steps() - 1) * grid.interval_ms);
    const TimeRange taken = {steps.min - grid.interval_ms + 1, steps.max};
    changed.Remove(taken);
    unverified.Remove(taken);
    disputed.Remove(taken);
    disputes.Drop(taken);
  }
  if (changed.empty() || changed.ranges()[0].min > settled) overdue_at.reset();
  return steps;
}

int64_t Backlog::CountPending(const Grid& grid) const {
  TimeSet all = changed;
  for (const TimeRange times : unverified.ranges()) all.Add(times);
  for (const TimeRange times : disputed.ranges()) all.Add(times);
  disputes.AddWaitingTo(all);
  int64_t count = 0;
  for (const TimeRange times : all.ranges()) count += grid.Count(times.Intersect({.max = settled}));
  return count;
}

}  // namespace millrace::rules
