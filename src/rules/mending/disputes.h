#pragma once

#include <vector>

#include "rules/plan/steps.h"

namespace millrace::rules {

// The steps at which a repair has stored a peer's results, until they are due for a check.
//
// The peer checks our corrections in turn. If the two nodes' inputs differ for good, neither would
// ever yield. So a step waits longer each time that it was overruled, and after a few times the
// peer's result stands. A check that agrees with the peer does not count.
class Disputes {
 public:
  void Add(TimeRange steps, const Grid& grid, Timestamp now);
  // Moves the steps that have waited enough to `due`.
  void Release(Timestamp now, TimeSet& due);
  // Call it when a check of disputed steps has written at `steps`.
  void NoteOverruled(TimeRange steps, const Grid& grid);
  // These times need no check any more.
  void Drop(TimeRange times);
  // Forgets all about the times before `oldest`, which bounds the memory.
  void Forget(Timestamp oldest);

  bool has_waiting() const;
  void AddWaitingTo(TimeSet& all) const;

 private:
  // Round n is for the steps that were overruled n times.
  struct Round {
    TimeSet waiting;
    Timestamp due_at = kMinTime;  // Wall-clock time, for all that wait.
    TimeSet passed;               // They were overruled more often.
  };

  std::vector<Round> rounds_;  // Empty until the first dispute.
};

}  // namespace millrace::rules
