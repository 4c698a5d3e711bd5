#include "head/timelines.h"

#include <algorithm>
#include <utility>

#include "base/bytes.h"

namespace millrace::head {
namespace {

// A tick takes 16 bytes, and a timestamp on a private clock two to four.
constexpr uint32_t kSeriesWorthATick = 4;
// Enough for the steps of some thousands of targets to last from one scrape to the next.
constexpr int kTransitionBits = 15;
// When samples arrive by series, only about one step in this many, a landmark, enters the cache.
constexpr uint64_t kStepsPerLandmark = 64;
// After this many steps on its own clock, a series looks for company only at landmarks.
constexpr int kStepsOfALoner = 8;
constexpr uint32_t kTagMask = (1U << 29) - 1;
// Runs double in size up to this, so a timeline wastes fewer slots than it uses.
constexpr int kLongestRun = 16;

uint64_t HashStep(Timestamp from, Timestamp to) {
  const uint64_t mixed =
      static_cast<uint64_t>(from) * 0x9e3779b97f4a7c15 + static_cast<uint64_t>(to);
  return (mixed ^ (mixed >> 32)) * 0xd6e8feb86659fd93;
}

// Depends only on the step, so every series picks the same landmarks, wherever its samples begin.
bool IsLandmark(Timestamp from, Timestamp to) {
  return (HashStep(from, to) >> 10) % kStepsPerLandmark == 0;
}

}  // namespace

Timelines::Transition& Timelines::TransitionOf(Timestamp from, Timestamp to) {
  transitions_.GrowTo(size_t{1} << kTransitionBits);
  const uint64_t hash = HashStep(from, to);
  const uint32_t tag = hash >> 16 & kTagMask;
  Transition& transition = transitions_[hash >> (64 - kTransitionBits)];
  if (transition.tag != tag) transition = {tag & kTagMask, 0, kNoTime};
  return transition;
}

// Finds the tick of a private clock's last step. The first few series of a scrape arrive before its
// tick exists, and this lets them join the timeline one scrape later.
TickId Timelines::TickOfLastStep(const PrivateClock& clock) {
  if (transitions_.size() == 0) return kNoTime;  // The head is from an image.
  const uint64_t hash = HashStep(WrappingSub(clock.time, clock.interval), clock.time);
  const Transition& transition = transitions_[hash >> (64 - kTransitionBits)];
  const bool found = transition.tag == (hash >> 16 & kTagMask) && transition.tick != kNoTime &&
                     time(transition.tick) == clock.time;
  return found ? transition.tick : kNoTime;
}

// `after` is the last tick of a timeline, or kNoTime to start one.
TickId Timelines::MakeTick(TickId after, Timestamp time) {
  const Tick& last = ticks_[after];
  const bool has_place = last.left_in_run > 0;
  const uint8_t size = has_place ? last.run_size : std::clamp(2 * last.run_size, 1, kLongestRun);
  const uint8_t left = (has_place ? last.left_in_run : size) - 1;
  const TickId made = has_place ? after + 1 : ticks_.Extend(size);
  ticks_[made].time = time;
  ticks_[made].run_size = size;
  ticks_[made].left_in_run = left;
  if (after != kNoTime) ticks_[after].next.store(made, std::memory_order_release);
  return made;
}

// `at` is the series' tick, if it has one. Returns kNoTime if the step is not worth a tick.
TickId Timelines::FindOrMakeTick(TickId at, Timestamp previous, Timestamp to, Order order) {
  const TickId linked = next(at);
  if (linked != kNoTime && time(linked) == to) return linked;

  const bool at_end = at != kNoTime && linked == kNoTime;
  Transition& transition = TransitionOf(previous, to);
  const bool has_tick = transition.tick != kNoTime && time(transition.tick) == to;
  // A shared timeline is extended with new ticks instead of joining another, so two targets stay
  // apart once their timestamps have differed. When samples arrive by series, that would only
  // duplicate the ticks that lie ahead.
  const bool may_grow = at_end && ticks_[at].uses >= kSeriesWorthATick;
  if (has_tick && (!may_grow || order == Order::kBySeries)) return transition.tick;
  if (!may_grow && transition.count + 1U < kSeriesWorthATick) {
    ++transition.count;
    return kNoTime;
  }
  return transition.tick = MakeTick(at_end ? at : kNoTime, to);
}

// When samples arrive by series, one long series would evict its own steps from the cache before
// the next series came. So only landmarks enter the cache. Between landmarks, the series follows
// its timeline, extends it at its end, or uses a private clock.
TickId Timelines::ChooseTick(TimeCursor from, const PrivateClock& before, Timestamp to,
                             Order order) {
  const bool has_clock = (from & kPrivateClockBit) != 0;
  TickId linked = has_clock ? kNoTime : next(from);
  if (linked != kNoTime && time(linked) == to) return linked;
  const bool is_between_landmarks =
      order == Order::kBySeries && from != kNoTime && !IsLandmark(before.time, to);
  if (is_between_landmarks && (has_clock || linked != kNoTime)) return kNoTime;

  const MutexLock lock(mutex_);
  if (!is_between_landmarks)
    return FindOrMakeTick(has_clock ? TickOfLastStep(before) : from, before.time, to, order);
  linked = next(from);  // Another thread may have been quicker.
  if (linked == kNoTime) return MakeTick(from, to);
  return time(linked) == to ? linked : kNoTime;
}

TimeCursor Timelines::TakeClock() {
  const MutexLock lock(mutex_);
  if (free_clock_ == kNoTime) return clocks_.Extend() | kPrivateClockBit;
  const auto next_free = static_cast<TimeCursor>(clocks_[free_clock_ & ~kPrivateClockBit].time);
  return std::exchange(free_clock_, next_free);
}

void Timelines::FreeClock(TimeCursor clock) {
  const MutexLock lock(mutex_);
  clocks_[clock & ~kPrivateClockBit].time = std::exchange(free_clock_, clock);
}

Timelines::Step Timelines::Advance(TimeCursor from, Timestamp to, Order order) {
  const bool has_clock = (from & kPrivateClockBit) != 0;
  const PrivateClock before =
      has_clock ? clocks_[from & ~kPrivateClockBit] : PrivateClock{time(from), 0, 0};
  const bool rises = from == kNoTime || to > before.time;

  const bool stays_alone = before.steps == kStepsOfALoner && !IsLandmark(before.time, to);
  const TickId tick = stays_alone ? kNoTime : ChooseTick(from, before, to, order);
  if (tick != kNoTime) {
    AddUses(tick, 1);
    if (has_clock) FreeClock(from);
    return {!has_clock && next(from) == tick ? Move::kFollow : Move::kJump, tick, rises};
  }
  const TimeCursor cursor = has_clock ? from : TakeClock();
  const int64_t interval = WrappingSub(to, before.time);
  clocks_[cursor & ~kPrivateClockBit] = {
      to, interval, static_cast<uint8_t>(std::min(before.steps + 1, kStepsOfALoner))};
  return {Move::kPrivate, cursor, rises, WrappingSub(interval, before.interval), !has_clock};
}

size_t Timelines::Follow(TimeCursor& cursor, std::span<const Timestamp> times) {
  if (!IsTick(cursor)) return 0;
  const Tick* const ticks = ticks_.data();
  TickId at = cursor;
  size_t count = 0;
  for (; count < times.size(); ++count) {
    const TickId linked = next(at);
    const Tick& tick = ticks[linked];
    if (linked == kNoTime || tick.time != times[count] || tick.time <= ticks[at].time) break;
    AddUses(linked, 1);
    at = linked;
  }
  cursor = at;
  return count;
}

void Timelines::AddUses(TickId tick, uint32_t count) {
  std::atomic<uint8_t>& uses = ticks_[tick].uses;
  if (const uint32_t before = uses.load(std::memory_order_relaxed); before < kSeriesWorthATick)
    uses.store(std::min(before + count, kSeriesWorthATick), std::memory_order_relaxed);
}

TickId Timelines::CopyTimes(TickId first, std::span<Timestamp> out) const {
  while (true) {
    const Tick* const run = &ticks_[first];
    const size_t count = std::min<size_t>(out.size(), run->left_in_run + 1);
    for (size_t i = 0; i < count; ++i) out[i] = run[i].time;
    if (count == out.size()) return first + count - 1;
    out = out.subspan(count);
    first = run[count - 1].next;
  }
}

void Timelines::Seal() {
  clocks_.Reset();
  transitions_.Reset();
  free_clock_ = kNoTime;
}

}  // namespace millrace::head
