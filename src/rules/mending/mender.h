#pragma once

// Keeps recorded series equal to their expressions.
//
// Each change to the store is turned into the steps that read it, which wait in their rule's
// Backlog. Once changes pause, those steps are evaluated by range queries, and only the differences
// are written. Such a write is a change in turn, for the rules that read it.
//
// A repair that writes to a rule's own series has those steps checked too: see disputes.h.
//
// Backlogs are not stored. A start verifies every step in the window instead, which also fills in
// the downtime.

#include <span>
#include <vector>

#include "rules/mending/comparison.h"
#include "rules/mending/expiry.h"
#include "rules/mending/reach.h"
#include "rules/services.h"

namespace millrace::rules {

// The last time that `step` of the group's mended rules reads, or kMinTime if they read nothing.
Timestamp LastTimeRead(const Group& group, Timestamp step);

// Only one thread at a time may call Mend(). The other calls are thread-safe.
class Mender {
 public:
  // The state file is loaded.
  explicit Mender(const Services& services)
      : services_(services), expiry_(services.state_file, services.options.replica_labels) {}

  // Loads the ledgers. The server was last known to run at `alive_at`.
  void Restore(const Plan& plan, Timestamp alive_at);
  // Hands the late writes to the rules that read them.
  void NoteChanges(const Plan& plan);
  // See Manager::AfterRepair().
  void NoteRepair(const Plan& plan, LabelsView series, TimeRange times, bool is_recorded);
  // Takes for good the steps whose inputs or results a delete touches out of the ledgers. Call
  // it before the delete, while the store shows which metrics that takes, and again afterwards.
  void NoteDelete(const Plan& plan, std::span<const Selector> selectors, TimeRange range);
  // The same for a delete that is over, and may have taken whatever its selectors match.
  void NotePastDelete(const Plan& plan, std::span<const Selector> selectors, TimeRange range);

  // Takes one turn for each rule whose changes are ready, and then verifies for a moment. Returns
  // whether there was work.
  bool Mend(const Plan& plan);

 private:
  struct Unwritten {
    const Rule* rule;
    TimeRange steps;
    Cause cause;
    TimeRange written = TimeRange::Empty();
    uint64_t samples = 0;
    bool may_outlast = false;  // A series was written at the last step, and may need an end.
  };

  // Samples that a delete takes.
  struct Removal {
    Selector series;
    TimeRange range;
    Deltas deltas = Deltas::kOfGauges;
  };

  void Spare(const Plan& plan, std::span<const Removal> removals);
  // Takes the steps so far out of the ledger if a delta that they have summed has expired.
  void SpareTotals(const Rule& rule, const ExpiryWatch::Findings& expiry);
  // Returns false if no step was ready.
  bool TakeTurn(const Rule& rule, Cause cause);
  void Queue(const Rule& rule, TimeRange steps, Cause cause, const Corrections& corrections);
  void PutOff(const Rule& rule, TimeRange steps, Cause cause, const absl::Status& why);
  void WriteQueued();

  const Services& services_;
  ExpiryWatch expiry_;
  storage::BatchBuilder batch_;
  std::vector<Unwritten> queued_;

  Mutex delete_mutex_;  // Before those of the rules.
  // What the last call of NoteDelete() found, since the call after the delete finds it no more.
  uint64_t last_delete_ ABSL_GUARDED_BY(delete_mutex_) = 0;  // A hash of its arguments.
  std::vector<Removal> last_removals_ ABSL_GUARDED_BY(delete_mutex_);
};

}  // namespace millrace::rules
