#pragma once

#include <chrono>
#include <cstdint>
#include <optional>

#include "base/status.h"
#include "rules/mending/disputes.h"
#include "rules/plan/steps.h"

namespace millrace::rules {

// How many steps to take in one range query, so that it stays short and small.
class Pace {
 public:
  int64_t steps() const { return steps_; }
  // `taken` steps took that long, and gave or compared that many series.
  void Note(int64_t taken, std::chrono::steady_clock::duration elapsed, size_t series);
  // Whether the last query took seconds.
  bool is_slow() const { return is_slow_; }
  void Reset(int64_t steps) { steps_ = steps; }

 private:
  int64_t steps_ = 64;
  bool is_slow_ = false;
};

// Why steps are evaluated again. Each names a set of the Backlog.
enum class Cause : uint8_t { kChanged, kDisputed, kUnverified };

// The steps of one recording rule that wait to be evaluated again.
struct Backlog {
  Timestamp settled = kMinTime;                // The last step whose live evaluation is over.
  TimeSet changed;                             // They have missed a write, or were never recorded.
  TimeSet unverified;                          // They are probably right, and come second.
  TimeRange provisional = TimeRange::Empty();  // See Answer::is_provisional.
  TimeSet disputed;  // They hold a peer's results, and have had their wait in `disputes`.
  Disputes disputes;

  // Wall-clock times. `changed` waits until changes pause, but not for ever.
  Timestamp quiet_at = kMinTime;
  std::optional<Timestamp> overdue_at;
  Timestamp retry_at = kMinTime;  // After a failure.
  Timestamp recheck_at = kMinTime;

  Pace pace;
  uint64_t mended_samples = 0;
  absl::Status last_error;

  // Adds the steps in `times` to `changed`. More of that change may follow.
  void Add(TimeRange times, const Grid& grid, Timestamp now);
  // The same for a change that is complete.
  void AddNow(TimeRange times, const Grid& grid);
  void NoteProvisional(Timestamp step, Timestamp now);
  // Adds `provisional` to `unverified` if that is due. Samples up to `arrived` have come, or are
  // late.
  void Recheck(Timestamp arrived, const Grid& grid, Timestamp now);

  TimeSet& StepsOf(Cause cause);
  // Removes and returns the newest steps of that cause that are ready and in `allowed`. The steps
  // that are not allowed are dropped.
  TimeRange Take(Cause cause, const TimeSet& allowed, const Grid& grid, Timestamp now);
  bool empty() const {
    return changed.empty() && unverified.empty() && disputed.empty() && !disputes.has_waiting();
  }
  int64_t CountPending(const Grid& grid) const;
};

}  // namespace millrace::rules
