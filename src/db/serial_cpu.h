#pragma once

#include <atomic>
#include <chrono>
#include <string>
#include <utility>

#include "base/machine.h"
#include "base/metrics.h"

namespace millrace::db {

// Counts the CPU time of one step of a write that more cores would not speed up. Thread-safe.
class SerialCpuMetric {
 public:
  SerialCpuMetric(MetricRegistry* registry, std::string step)
      : metric_(registry,
                {"millrace_serial_cpu_seconds_total",
                 "CPU time in the steps of a write that only one thread can do at a time.",
                 {{"step", std::move(step)}}},
                [this] { return static_cast<double>(nanoseconds_.load()) / 1e9; }) {}

  void Add(std::chrono::nanoseconds time) {
    nanoseconds_.fetch_add(time.count(), std::memory_order_relaxed);
  }

 private:
  std::atomic<int64_t> nanoseconds_ = 0;
  SampledMetric metric_;
};

}  // namespace millrace::db
