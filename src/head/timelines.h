#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/reserved_array.h"
#include "model/time.h"

namespace millrace::head {

// Where a series stands in time: nowhere yet, at a shared tick, or on a clock of its own.
using TimeCursor = uint32_t;
using TickId = uint32_t;

inline constexpr TimeCursor kNoTime = 0;

// The timestamps that series share. A tick is a timestamp with a link to the one that came after
// it. A series that follows the links stores no times at all. Links record the order of arrival,
// not of time, so a scrape that comes late costs no more than any other.
//
// Nobody says which series were scraped together. A step from one timestamp to another becomes a
// tick once a few series have taken it; the others keep a clock of their own, and rejoin when their
// steps are a timeline's again. Where whole series come one after another, that is decided for some
// dozens of steps at a time.
//
// One thread at a time changes it. A reader may walk the links that a series had passed when the
// reader last synchronized with that thread.
class Timelines {
 public:
  enum class Move : uint8_t {
    kFollow,   // By the link of the series' tick.
    kJump,     // To a tick that it has no link to.
    kPrivate,  // On the series' own clock.
  };
  // In which order samples come, which affects only speed and space.
  enum class Order : uint8_t {
    kByScrape,  // The other series take this step soon.
    kBySeries,  // This series takes many more steps first, as in an import.
  };
  struct Step {
    Move move;
    TimeCursor to;
    bool rises;               // The time is later than the series' previous one.
    int64_t interval_change;  // For kPrivate. The interval before a series' first own step is zero.
    bool leaves_timeline;     // For kPrivate: the previous sample was at a tick, or there was none.
  };

  Timelines() { ticks_.Extend(); }  // So that no tick is kNoTime.

  // Moves one series to its next timestamp.
  Step Advance(TimeCursor from, Timestamp to, Order order);
  // Counts series that repeated a kFollow step without calling Advance().
  void AddUses(TickId tick, uint32_t count);

  static bool IsTick(TimeCursor cursor) { return cursor != kNoTime && cursor < kPrivateClockBit; }
  Timestamp time(TickId tick) const { return ticks_[tick].time; }
  TickId next(TickId tick) const { return ticks_[tick].next; }
  // Fills `out`, which is not empty, with the times from `first` on. Returns the last one's tick,
  // whose link it has not read: that may be changing.
  TickId CopyTimes(TickId first, std::span<Timestamp> out) const;

  // Frees what only Advance() needs, which may not be called again.
  void Seal();
  size_t bytes() const { return ticks_.bytes() + clocks_.bytes() + transitions_.bytes(); }

 private:
  static constexpr TimeCursor kPrivateClockBit = 1U << 31;

  // A timeline takes its ticks in runs of neighbouring places, or a reader would miss the cache at
  // each link.
  struct Tick {
    Timestamp time;
    TickId next;
    uint8_t uses;  // Saturates.
    uint8_t run_size;
    uint8_t left_in_run;  // While there is a place left, `next` can only become the next place.
  };
  struct PrivateClock {
    Timestamp time;
    int64_t interval;
  };
  // A recent step. A lost or mistaken entry costs only space: a tick's time is checked before use.
  struct Transition {
    uint32_t tag;
    uint32_t count;
    TickId tick;
  };

  Transition& TransitionOf(Timestamp from, Timestamp to);
  TickId TickOfLastStep(const PrivateClock& clock);
  TickId MakeTick(TickId after, Timestamp time);
  TickId FindOrMakeTick(TickId at, Timestamp previous, Timestamp to, Order order);
  TickId ChooseTick(TimeCursor from, const PrivateClock& before, Timestamp to, Order order);
  TimeCursor TakeClock();

  ReservedArray<Tick> ticks_;
  ReservedArray<PrivateClock> clocks_;
  std::vector<TimeCursor> free_clocks_;
  ReservedArray<Transition> transitions_;
};

}  // namespace millrace::head
