#pragma once

#include <list>

#include "base/mutex.h"
#include "storage/write.h"

namespace millrace::peers {

// Keeps clients' writes out of a range of sample times, while a repair reads that range and then
// changes it. Writes at other times pass. Thread-safe.
class WriteGate {
 public:
  struct Write {
    TimeRange times;
    uint64_t last_hold;  // The number of holds that had begun when it entered.
  };
  using Ticket = std::list<Write>::iterator;

  // While it exists, no write that has a time in the range is in flight. One at a time.
  class Hold {
   public:
    Hold(WriteGate& gate, TimeRange range);
    ~Hold();
    Hold(const Hold&) = delete;
    Hold& operator=(const Hold&) = delete;

   private:
    WriteGate& gate_;
  };

  // Waits a moment for a hold that is in the way, and then returns BackfillMustWait(). Holds are
  // for times that have samples already, so it is late samples that wait.
  absl::StatusOr<Ticket> Enter(const storage::SampleRows& rows);
  void Leave(Ticket ticket);

 private:
  Mutex mutex_;
  CondVar changed_;
  std::list<Write> in_flight_ ABSL_GUARDED_BY(mutex_);
  uint64_t holds_ ABSL_GUARDED_BY(mutex_) = 0;
  TimeRange held_ ABSL_GUARDED_BY(mutex_) = TimeRange::Empty();
};

}  // namespace millrace::peers
