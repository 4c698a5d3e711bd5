#pragma once

// What flushes and rewrites have in common as recurring work.

#include <chrono>
#include <cstdint>

#include <absl/functional/function_ref.h>

#include "base/clock.h"
#include "base/metrics.h"
#include "base/status.h"
#include "model/time.h"

namespace millrace::db {

// Times the runs of one kind of work that succeed, and counts those that fail.
struct MaintenanceMeter {
  LatencyMetric duration;
  CounterMetric failures;

  absl::Status Run(absl::FunctionRef<absl::Status()> work) {
    const auto began = std::chrono::steady_clock::now();
    absl::Status status = work();
    if (status.ok()) {
      duration.ObserveSince(began);
    } else if (!absl::IsCancelled(status)) {
      failures.Add();
    }
    return status;
  }
};

// Spaces out the attempts at work that fails. For one thread at a time.
class Backoff {
 public:
  Backoff(const Clock& clock, int64_t pause_ms) : clock_(clock), pause_ms_(pause_ms) {}

  // Runs `work`, unless it failed a short while ago.
  absl::Status Run(absl::FunctionRef<absl::Status()> work) {
    if (const int64_t now = clock_.NowMs(); now >= failed_ms_ && now < failed_ms_ + pause_ms_)
      return absl::OkStatus();
    absl::Status status = work();
    if (!status.ok()) failed_ms_ = clock_.NowMs();
    return status;
  }

 private:
  const Clock& clock_;
  const int64_t pause_ms_;
  int64_t failed_ms_ = kMinTime;
};

}  // namespace millrace::db
