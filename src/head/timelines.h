#pragma once

// Timelines let the series of the head share their timestamps.
//
// All series of a target get the same timestamp at each scrape, so the head stores it once. A
// timeline is a linked list of timestamps, and each node is called a tick. A series records only
// the tick at which it joins. After that, each of its samples takes the next tick:
//
//   timeline   1000 -> 16000 -> 31002 -> 46000
//   series A   joins at 1000, 4 samples            stores no timestamps
//   series B   joins at 31002, 2 samples           stores no timestamps
//   series C   1000, then 17500 and 34000          leaves, and uses a private clock
//
// A private clock is a timestamp and an interval that belong to one series, whose stream records
// each change of the interval. Links follow the order of arrival, not of time, so a late scrape
// costs no more than any other.
//
// Remote write does not say which series were scraped together, so that is inferred. A step is a
// move from one timestamp to the next, such as 16000 -> 31002. A cache counts recent steps, and a
// step gets a tick once a few series have taken it. Other series use a private clock, and rejoin
// when their steps match a timeline again. When series arrive one after another, as in an import,
// the choice is made for some dozens of steps at a time. So it is for a series that has been on
// its own for long.

#include <atomic>
#include <cstdint>
#include <span>

#include "base/array_image.h"
#include "base/mutex.h"
#include "base/reserved_array.h"
#include "model/time.h"

namespace millrace::head {

// The time of a series' latest sample: kNoTime, the id of a tick, or the id of a private clock.
using TimeCursor = uint32_t;
using TickId = uint32_t;

inline constexpr TimeCursor kNoTime = 0;

// The timelines and private clocks of one head.
//
// Threads may move different series at once, and lock only to look for a tick or to make one. A
// reader may walk the links that a series had passed when the reader last synchronized with them.
class Timelines {
 public:
  enum class Move : uint8_t {
    kFollow,   // To the next tick of the series' timeline.
    kJump,     // To any other tick.
    kPrivate,  // On the series' private clock.
  };
  // The order in which samples arrive. It affects only speed and memory use.
  enum class Order : uint8_t {
    kByScrape,  // The other series take this step soon.
    kBySeries,  // This series takes many more steps first, as in an import.
  };
  struct Step {
    Move move;
    TimeCursor to;
    bool rises;  // The time is later than the series' previous one.
    // For kPrivate. A series that leaves a timeline starts from an interval of zero.
    int64_t interval_change;
    bool leaves_timeline;  // For kPrivate: the previous sample was at a tick, or there was none.
  };

  Timelines() { ticks_.Extend(); }  // So that no tick is kNoTime.

  // Moves one series to its next timestamp.
  Step Advance(TimeCursor from, Timestamp to, Order order);
  // Starts a new series at a tick that Advance() has given to another.
  Step Join(TickId tick) {
    AddUses(tick, 1);
    return {Move::kJump, tick, true};
  }
  // Moves one series along its timeline for as long as that has `times`, and they rise. Returns how
  // many it had.
  size_t Follow(TimeCursor& cursor, std::span<const Timestamp> times);
  // Counts series that repeated a kFollow step without calling Advance().
  void AddUses(TickId tick, uint32_t count);

  static bool IsTick(TimeCursor cursor) { return cursor != kNoTime && cursor < kPrivateClockBit; }
  Timestamp time(TickId tick) const { return ticks_[tick].time; }
  TickId next(TickId tick) const { return ticks_[tick].next.load(std::memory_order_acquire); }
  // Fills `out`, which is not empty, with the times from `first` on. Returns the last one's tick,
  // whose link it has not read: that may be changing.
  TickId CopyTimes(TickId first, std::span<Timestamp> out) const;

  // Frees what only Advance() needs, which may not be called again.
  void Seal();
  size_t bytes() const { return ticks_.bytes() + clocks_.bytes() + transitions_.bytes(); }

  // As in Head.
  void Capture(ImageCapture& image) const;
  void Restore(ImageReader& image);

 private:
  static constexpr TimeCursor kPrivateClockBit = 1U << 31;

  // A timeline allocates its ticks in contiguous runs. Otherwise a reader would miss the CPU cache
  // at each link.
  struct Tick {
    Timestamp time;
    std::atomic<TickId> next;
    std::atomic<uint8_t> uses;  // Saturates. A count that is lost between threads does no harm.
    uint8_t run_size;
    uint8_t left_in_run;  // While the run has free slots, `next` can only become the adjacent one.
  };
  struct [[gnu::packed]] PrivateClock {
    Timestamp time;  // In a free clock, the cursor of the next free one.
    int64_t interval;
    uint8_t steps;  // Since the series left a timeline. Saturates.
  };
  // An entry in the cache of recent steps. A lost entry or a hash collision only wastes memory,
  // because a tick's time is checked before it is used.
  struct Transition {
    uint32_t tag : 29;
    uint32_t count : 3;  // Saturates.
    TickId tick;
  };

  Transition& TransitionOf(Timestamp from, Timestamp to) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  TickId TickOfLastStep(const PrivateClock& clock) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  TickId MakeTick(TickId after, Timestamp time) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  TickId FindOrMakeTick(TickId at, Timestamp previous, Timestamp to, Order order)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  TickId ChooseTick(TimeCursor from, const PrivateClock& before, Timestamp to, Order order);
  TimeCursor TakeClock();
  void FreeClock(TimeCursor clock);

  // Guards the growth of the arrays, new links, the free clocks and `transitions_`.
  Mutex mutex_;
  ReservedArray<Tick> ticks_;
  ReservedArray<PrivateClock> clocks_;
  TimeCursor free_clock_ = kNoTime;
  ReservedArray<Transition> transitions_;
};

}  // namespace millrace::head
