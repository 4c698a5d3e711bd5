#pragma once

// Decides whose request runs next. Each tenant has a lane, and so have the requests without one.
// Where there is only that last lane, requests run in order, and may take every thread and the
// whole queue. Otherwise:
//
// - A free thread goes to the lane that runs the fewest requests, and then to the one that has
//   lately used the least time.
// - A quarter of the threads is kept for lanes that run nothing.
// - A lane may queue only as many requests as there are free places left, so one lane takes half of
//   the queue, two lanes two thirds, and there is room for one more.
// - A busy lane leaves one core free, if another lane has had a request lately. A free thread alone
//   would still wait for the CPU behind the busy lane's threads.

#include <chrono>
#include <cstddef>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <absl/functional/any_invocable.h>

namespace millrace::tenancy {

struct Capacity {
  size_t threads = 1;
  size_t max_waiting = 0;
  size_t cores = 0;  // 0 for work that mostly waits for its client, and so needs no free core.
};

// Is told how many cores it may use: SIZE_MAX, unless its lane is busy.
using Job = absl::AnyInvocable<void(size_t cores)>;

// Has no threads and reads no clock. For one thread at a time.
class FairSchedule {
  struct Lane;

 public:
  using Time = std::chrono::steady_clock::time_point;

  struct Turn {
    Job job;
    size_t cores;
    Lane* lane;
    Time started;
  };

  explicit FairSchedule(const Capacity& capacity) : capacity_(capacity) {}

  // Returns false if the job can neither start nor wait. Call Next() until it is empty before each
  // Add(). `name` is the lane's. A `max_running` of 0 means no limit.
  bool Add(const std::string& name, size_t max_running, Job job, Time now);
  // A job that may start now, and then counts as running until Finish().
  std::optional<Turn> Next(Time now);
  void Finish(const Turn& turn, Time now);

  size_t running() const { return running_; }
  size_t waiting() const { return waiting_; }

 private:
  struct Lane {
    // Brings `load` up to `now`.
    void Advance(Time now);

    bool is_tenant = false;
    size_t max_running = 0;
    std::deque<Job> waiting;
    std::vector<Time> running;  // When each began, the earliest first.
    double load = 0;            // The mean number of its running jobs, over the last few seconds.
    Time advanced_at;
  };

  bool IsShared(const Lane& lane) const { return lane.is_tenant || lanes_.size() > 1; }
  bool MustLeaveACore(const Lane& lane) const;
  bool MayStart(const Lane& lane, Time now) const;
  void ForgetIdleLanes(Time now);

  const Capacity capacity_;
  std::map<std::string, Lane> lanes_;
  std::vector<Lane*> backlog_;  // The lanes that have waiting jobs.
  size_t running_ = 0;
  size_t waiting_ = 0;
  Time swept_at_;
};

}  // namespace millrace::tenancy
