#include "tenancy/fair_queue.h"

#include <chrono>
#include <utility>

namespace millrace::tenancy {
namespace {

FairSchedule::Time SteadyNow() { return std::chrono::steady_clock::now(); }

Job CountedAsQuery(Job job, std::vector<Account*> accounts) {
  return [job = std::move(job), accounts = std::move(accounts)](size_t cores) mutable {
    for (Account* account : accounts) ++account->usage.queries;
    const FairSchedule::Time started = SteadyNow();
    job(cores);
    const std::chrono::nanoseconds took = SteadyNow() - started;
    for (Account* account : accounts) account->usage.query_ns += took.count();
  };
}

}  // namespace

FairQueue::~FairQueue() {
  const MutexLock lock(mutex_);
  while (schedule_.running() > 0) idle_.Wait(mutex_);
}

absl::Status FairQueue::Post(const Requester& requester, Job job) {
  absl::Status taken = Enqueue(requester, std::move(job));
  if (!taken.ok()) {
    for (Account* account : requester.accounts) ++account->usage.limited_queries;
  }
  return taken;
}

absl::Status FairQueue::Enqueue(const Requester& requester, Job job) {
  size_t max_running = 0;
  for (Account* account : requester.accounts) {
    MR_TRY(account->AdmitQuery());
    const uint64_t own = account->limits().concurrent_queries;
    if (own != 0 && (max_running == 0 || own < max_running)) max_running = own;
  }
  if (!requester.accounts.empty()) job = CountedAsQuery(std::move(job), requester.accounts);
  const MutexLock lock(mutex_);
  if (!schedule_.Add(requester.lane, max_running, std::move(job), SteadyNow()))
    return absl::UnavailableError(when_full_);
  StartDueJobs();
  return absl::OkStatus();
}

void FairQueue::Tick() {
  const MutexLock lock(mutex_);
  StartDueJobs();
}

bool FairQueue::has_waiting() const {
  const MutexLock lock(mutex_);
  return schedule_.waiting() > 0;
}

void FairQueue::StartDueJobs() {
  while (std::optional<FairSchedule::Turn> turn = schedule_.Next(SteadyNow()))
    threads_.Post([this, turn = std::move(turn)]() mutable { Work(std::move(turn)); });
}

// The thread takes the next job itself, which keeps a busy lane on one core.
void FairQueue::Work(std::optional<FairSchedule::Turn> turn) {
  while (turn) {
    std::exchange(turn->job, nullptr)(turn->cores);
    const MutexLock lock(mutex_);
    schedule_.Finish(*turn, SteadyNow());
    turn = schedule_.Next(SteadyNow());
    StartDueJobs();
    if (schedule_.running() == 0) idle_.NotifyAll();
  }
}

}  // namespace millrace::tenancy
