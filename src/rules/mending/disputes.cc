#include "rules/mending/disputes.h"

#include <algorithm>
#include <array>

namespace millrace::rules {
namespace {

// The first leaves time for the inputs that the same repair brings. The last outlasts a peer that
// catches up for long, and mends from partial inputs again and again.
constexpr auto kRoundDelaysMs =
    std::to_array<int64_t>({10 * kSecondMs, kMinuteMs, 5 * kMinuteMs, 30 * kMinuteMs});

// Each step stands for the interval up to it, so that neighbours join into one range.
TimeSet IntervalsUpTo(TimeRange steps, const Grid& grid) {
  TimeSet times;
  if (!steps.empty()) times.Add({steps.min - grid.interval_ms + 1, steps.max});
  return times;
}

}  // namespace

void Disputes::Add(TimeRange steps, const Grid& grid, Timestamp now) {
  rounds_.resize(kRoundDelaysMs.size());
  TimeSet rest = IntervalsUpTo(steps, grid);
  for (size_t i = 0; i < rounds_.size() && !rest.empty(); ++i) {
    Round& round = rounds_[i];
    TimeSet own = rest;
    rest.KeepOnly(round.passed);
    for (const TimeRange times : rest.ranges()) own.Remove(times);
    if (round.waiting.empty()) round.due_at = now + kRoundDelaysMs[i];
    for (const TimeRange times : own.ranges()) round.waiting.Add(times);
  }
}

void Disputes::Release(Timestamp now, TimeSet& due) {
  for (size_t i = 0; i < rounds_.size(); ++i) {
    Round& round = rounds_[i];
    // A time that is too far ahead was set before the clock went back.
    if (now < round.due_at && round.due_at <= now + kRoundDelaysMs[i]) continue;
    for (const TimeRange times : round.waiting.ranges()) due.Add(times);
    round.waiting = {};
  }
}

void Disputes::NoteOverruled(TimeRange steps, const Grid& grid) {
  TimeSet rest = IntervalsUpTo(steps, grid);
  for (Round& round : rounds_) {
    const TimeSet reached = rest;
    rest.KeepOnly(round.passed);
    for (const TimeRange times : reached.ranges()) round.passed.Add(times);
  }
}

void Disputes::Drop(TimeRange times) {
  for (Round& round : rounds_) round.waiting.Remove(times);
}

void Disputes::Forget(Timestamp oldest) {
  Drop({.max = oldest - 1});
  for (Round& round : rounds_) round.passed.Remove({.max = oldest - 1});
}

bool Disputes::has_waiting() const {
  return std::ranges::any_of(rounds_, [](const Round& round) { return !round.waiting.empty(); });
}

void Disputes::AddWaitingTo(TimeSet& all) const {
  for (const Round& round : rounds_) {
    for (const TimeRange times : round.waiting.ranges()) all.Add(times);
  }
}

}  // namespace millrace::rules
