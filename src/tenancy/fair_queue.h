#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "base/mutex.h"
#include "base/status.h"
#include "base/work_queue.h"
#include "tenancy/accounts.h"
#include "tenancy/fair_schedule.h"

namespace millrace::tenancy {

// Whom a job runs for.
struct Requester {
  std::string lane;  // Its tenants, as in a|b.
  // The job counts as a query of each of these, and obeys the limits of each.
  std::vector<Account*> accounts;
};

// Runs jobs on threads of its own, in the order of a FairSchedule. Destroying it finishes every job
// that it took. Thread-safe.
class FairQueue {
 public:
  // `when_full` is the message for a job that finds no room.
  FairQueue(std::string name, const Capacity& capacity, std::string when_full)
      : when_full_(std::move(when_full)),
        schedule_(capacity),
        threads_(std::move(name), capacity.threads) {}
  ~FairQueue();

  // Returns Unavailable, and drops `job`, if there is no room or a tenant is over its rate.
  absl::Status Post(const Requester& requester, Job job);
  // With Capacity::cores, call it about once a second: a job may be waiting only for time to pass.
  void Tick();
  bool has_waiting() const;

 private:
  absl::Status Enqueue(const Requester& requester, Job job);
  void StartDueJobs() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Work(std::optional<FairSchedule::Turn> turn);

  const std::string when_full_;
  mutable Mutex mutex_;
  CondVar idle_;
  FairSchedule schedule_ ABSL_GUARDED_BY(mutex_);
  WorkQueue threads_;
};

// A pool as a job sees it that may use only some of the cores.
class NarrowedExecutor final : public Executor {
 public:
  NarrowedExecutor(Executor& pool, size_t cores) : pool_(pool), cores_(cores) {}

  void Post(Task task) override { pool_.Post(std::move(task)); }
  size_t concurrency() const override { return std::min(pool_.concurrency(), cores_); }

 private:
  Executor& pool_;
  const size_t cores_;
};

}  // namespace millrace::tenancy
