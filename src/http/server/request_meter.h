#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/metrics.h"
#include "base/mutex.h"
#include "http/server/route.h"

namespace millrace::http {

// Counts requests by the path of their route and by status, and times them. A series appears with
// its first request. Thread-safe.
class RequestMeter {
 public:
  // `routes` must outlive it.
  RequestMeter(std::span<const Route> routes, MetricRegistry* registry);

  // `route` is one of `routes`, or null if none matched.
  void Count(const Route* route, int status, std::chrono::steady_clock::time_point began);

 private:
  struct PathMeter {
    Mutex mutex;
    std::map<int, CounterMetric> by_status ABSL_GUARDED_BY(mutex);
    std::unique_ptr<LatencyMetric> duration ABSL_GUARDED_BY(mutex);
  };
  using Meters = std::map<std::string, PathMeter>;

  const std::span<const Route> routes_;
  MetricRegistry* const registry_;
  Meters by_path_;
  std::vector<Meters::iterator> by_route_;  // The last is for requests with no route.
};

}  // namespace millrace::http
