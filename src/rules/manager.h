#pragma once

// Runs a server's rules.
//
//   schedule.h      when each group is due
//   evaluation/     one step of a group: its results, its alerts, and one write
//   mending/        the steps that late data has changed, again
//   history/        backfills and backtests
//   roster.h        what one set of rules leaves to the next
//   state_file.h    what must survive a crash

#include <atomic>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/executor.h"
#include "db/change_observer.h"
#include "rules/evaluation/group_run.h"
#include "rules/mending/mender.h"
#include "rules/mending/unheard.h"
#include "rules/roster.h"

namespace millrace::rules {

// Each must outlive the manager. `registry` may be null.
struct Environment {
  io::FileSystem& fs;
  std::string dir;  // The data directory.
  const Clock& clock;
  MetricRegistry* registry;
  AlertSender send;
};

// Thread-safe. It must be the database's observer, and so must outlive the database.
class Manager final : public db::ChangeObserver {
 public:
  Manager(Environment environment, Options options);
  ~Manager() override { Stop(); }

  // Replaces the rules. Those that stay keep their state.
  void Apply(std::vector<GroupSpec> groups, Globals globals);
  // Restores the saved state, and begins to evaluate. Reads go to `source`. Call it once.
  // Both must live until Stop() has returned. `files` are those that `source` adds to `db`.
  absl::Status Start(db::Db& db, const storage::Queryable& source,
                     std::vector<ServedFile> files = {});
  // Cancels the evaluations that are under way, and waits for their writes.
  void Stop();

  std::shared_ptr<const Plan> plan() const;
  const Evaluator& evaluator() const { return evaluator_; }

  // What the threads do. Without threads, the owner calls these in their place.
  void RunDue();
  void Tick();
  bool Mend();

  void AfterWrite(const storage::SampleRows& rows, const index::SeriesIndex& series) override {
    late_writes_.AfterWrite(rows, series);
  }
  void AfterNewBlocks(TimeRange range) override { late_writes_.AfterAnyChange(range); }
  void AroundDelete(std::span<const Selector> selectors, TimeRange range) override;

  // For peers: whether a rule has written the series, as far as the ledgers remember.
  bool HasRecorded(LabelsView series) const;
  // Call it once a repair has stored a peer's samples of the series in `times`. `is_recorded` is
  // the peer's HasRecorded().
  void AfterRepair(LabelsView series, TimeRange times, bool is_recorded);

 private:
  struct Written {
    std::unique_ptr<GroupRun> run;
    storage::WriteResult result;
  };

  // Loads the roster, and returns the plan with the keys and the floors that follow from it.
  std::shared_ptr<const Plan> ResumePlan(Timestamp now);
  // Makes the state file hold what `plan` needs, and nothing of other rules.
  void SaveFor(const Plan& plan);
  // Keeps the labels of deleted series from being stored again, as alerts or as stale markers.
  void ForgetDeleted(const Plan& plan, std::span<const Selector> selectors, TimeRange range);
  // Does one half of a group's run. Returns false if there is none to do: at once, or if it
  // `waits`, once the manager has stopped.
  bool Work(bool waits);
  void StartThreads();
  // Returns false once the manager stops.
  bool Rest(std::chrono::steady_clock::duration duration);
  int64_t CountPendingSteps() const;

  const Environment environment_;
  const Options options_;
  const Evaluator evaluator_;
  StateFile state_file_;
  LateWrites late_writes_;
  RuleMetrics metrics_;
  LogLimiter failure_log_;
  std::atomic<bool> stopping_ = false;
  // Set by Start(), before `is_started_`.
  std::unique_ptr<Services> services_;
  std::unique_ptr<Mender> mender_;
  std::vector<ServedFile> files_;
  std::atomic<bool> is_started_ = false;

  Mutex apply_mutex_ ABSL_ACQUIRED_BEFORE(mutex_);  // Lets one plan be made at a time.
  mutable Mutex mutex_;
  CondVar work_;
  CondVar stop_;
  std::shared_ptr<const Plan> plan_ ABSL_GUARDED_BY(mutex_);
  Roster roster_ ABSL_GUARDED_BY(mutex_);
  Schedule schedule_ ABSL_GUARDED_BY(mutex_);
  std::deque<Written> written_ ABSL_GUARDED_BY(mutex_);
  // Those that came before Start(), as from a peer.
  std::vector<PastDelete> early_deletes_ ABSL_GUARDED_BY(mutex_);
  std::unique_ptr<Executor> workers_;
  std::unique_ptr<Executor> keepers_;

  SampledMetric rules_metric_;
  SampledMetric pending_metric_;
};

}  // namespace millrace::rules
