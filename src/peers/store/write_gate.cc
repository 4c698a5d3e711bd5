#include "peers/store/write_gate.h"

#include <algorithm>

#include "storage/write_stats.h"

namespace millrace::peers {
namespace {

// The caller is an I/O thread, which has other clients.
constexpr std::chrono::milliseconds kLongestWaitAtGate(250);

bool HasRowIn(const storage::SampleRows& rows, TimeRange range) {
  const auto is_inside = [range](Timestamp time) { return range.Contains(time); };
  return std::ranges::any_of(rows.times, is_inside) ||
         std::ranges::any_of(rows.exemplars, is_inside, &storage::SampleRows::ExemplarRow::time);
}

}  // namespace

WriteGate::Hold::Hold(WriteGate& gate, TimeRange range) : gate_(gate) {
  const MutexLock lock(gate.mutex_);
  gate.held_ = range;
  const uint64_t hold = ++gate.holds_;
  // A write that enters during the hold has no row in it, even if it has some on both sides.
  const auto is_in_the_way = [range, hold](const Write& write) {
    return write.last_hold < hold && write.times.Overlaps(range);
  };
  while (std::ranges::any_of(gate.in_flight_, is_in_the_way)) gate.changed_.Wait(gate.mutex_);
}

WriteGate::Hold::~Hold() {
  const MutexLock lock(gate_.mutex_);
  gate_.held_ = TimeRange::Empty();
  gate_.changed_.NotifyAll();
}

absl::StatusOr<WriteGate::Ticket> WriteGate::Enter(const storage::SampleRows& rows) {
  TimeRange times = TimeRange::Empty();
  for (const Timestamp time : rows.times) times.Extend({time, time});
  for (const auto& exemplar : rows.exemplars) times.Extend({exemplar.time, exemplar.time});
  const auto deadline = std::chrono::steady_clock::now() + kLongestWaitAtGate;
  const MutexLock lock(mutex_);
  while (held_.Overlaps(times) && HasRowIn(rows, held_)) {
    if (!changed_.WaitUntil(mutex_, deadline))
      return storage::BackfillMustWait(
          "old samples must wait for a repair or a delete at their time");
  }
  return in_flight_.insert(in_flight_.end(), {times, holds_});
}

void WriteGate::Leave(Ticket ticket) {
  const MutexLock lock(mutex_);
  in_flight_.erase(ticket);
  if (!held_.empty()) changed_.NotifyAll();
}

}  // namespace millrace::peers
