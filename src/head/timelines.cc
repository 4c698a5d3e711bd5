#include "head/timelines.h"

#include "base/bytes.h"

namespace millrace {
namespace {

// A tick takes 16 bytes, and a timestamp on a series' own clock two to four.
constexpr uint32_t kSeriesWorthATick = 4;
// Enough for the steps of some thousands of targets to last from one scrape to the next.
constexpr int kSightingBits = 15;

uint64_t HashStep(Timestamp from, Timestamp to) {
  const uint64_t mixed =
      static_cast<uint64_t>(from) * 0x9e3779b97f4a7c15 + static_cast<uint64_t>(to);
  return (mixed ^ (mixed >> 32)) * 0xd6e8feb86659fd93;
}

}  // namespace

Timelines::Sighting& Timelines::SightingOf(Timestamp from, Timestamp to) {
  sightings_.GrowTo(size_t{1} << kSightingBits);
  const uint64_t hash = HashStep(from, to);
  const auto tag = static_cast<uint32_t>(hash >> 16);
  Sighting& sighting = sightings_[hash >> (64 - kSightingBits)];
  if (sighting.tag != tag) sighting = {tag, 0, kNoTime};
  return sighting;
}

// The first few series of a scrape come before its tick is made. They find it a scrape later.
TickId Timelines::TickOfLastStep(const OwnClock& clock) {
  const uint64_t hash = HashStep(WrappingSub(clock.time, clock.interval), clock.time);
  const Sighting& sighting = sightings_[hash >> (64 - kSightingBits)];
  const bool found = sighting.tag == static_cast<uint32_t>(hash >> 16) &&
                     sighting.tick != kNoTime && time(sighting.tick) == clock.time;
  return found ? sighting.tick : kNoTime;
}

// `at` is the series' tick, if it has one. Returns kNoTime if the step is not worth a tick.
TickId Timelines::FindOrMakeTick(TickId at, Timestamp previous, Timestamp to) {
  const TickId linked = next(at);
  if (linked != kNoTime && time(linked) == to) return linked;

  const bool at_end = at != kNoTime && linked == kNoTime;
  Sighting& sighting = SightingOf(previous, to);
  // A timeline grows by ticks of its own, so that two targets part for good once they differ.
  if (!at_end || ticks_[at].visitors < kSeriesWorthATick) {
    if (sighting.tick != kNoTime && time(sighting.tick) == to) return sighting.tick;
    if (++sighting.count < kSeriesWorthATick) return kNoTime;
  }
  const TickId made = ticks_.Extend();
  ticks_[made].time = to;
  if (at_end) ticks_[at].next = made;
  sighting.tick = made;
  return made;
}

TimeCursor Timelines::TakeClock() {
  if (free_clocks_.empty()) return clocks_.Extend() | kOwnClockBit;
  const TimeCursor cursor = free_clocks_.back();
  free_clocks_.pop_back();
  return cursor;
}

Timelines::Step Timelines::Advance(TimeCursor from, Timestamp to) {
  const bool has_clock = (from & kOwnClockBit) != 0;
  const OwnClock before = has_clock ? clocks_[from & ~kOwnClockBit] : OwnClock{time(from), 0};
  const bool rises = from == kNoTime || to > before.time;

  const TickId tick = FindOrMakeTick(has_clock ? TickOfLastStep(before) : from, before.time, to);
  if (tick != kNoTime) {
    ++ticks_[tick].visitors;
    if (has_clock) free_clocks_.push_back(from);
    return {!has_clock && next(from) == tick ? Move::kFollow : Move::kJump, tick, rises};
  }
  const TimeCursor cursor = has_clock ? from : TakeClock();
  const int64_t interval = WrappingSub(to, before.time);
  clocks_[cursor & ~kOwnClockBit] = {to, interval};
  return {Move::kOwn, cursor, rises, WrappingSub(interval, before.interval), !has_clock};
}

void Timelines::Seal() {
  clocks_.Reset();
  sightings_.Reset();
  free_clocks_ = std::vector<TimeCursor>();
}

}  // namespace millrace
