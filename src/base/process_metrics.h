#pragma once

#include <cstdint>
#include <deque>

#include "base/metrics.h"

namespace millrace::inline base {

// Prometheus's standard process_* metrics, for as long as it lives.
class ProcessMetrics {
 public:
  ProcessMetrics(MetricRegistry* registry, int64_t start_time_ms);

 private:
  std::deque<SampledMetric> metrics_;
};

// Zero where the system does not say.
uint64_t ProcessResidentBytes();

}  // namespace millrace::inline base
