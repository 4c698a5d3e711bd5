#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "base/metrics.h"
#include "http/server/route.h"

namespace millrace::http {

// Counts requests by the path of their route and by status, and times them. A series appears with
// its first request. Thread-safe.
class RequestMeter {
 public:
  // `routes` must outlive it.
  RequestMeter(std::span<const Route> routes, MetricRegistry* registry);

  // `route` is one of those, or null if none fitted.
  void Count(const Route* route, int status, std::chrono::steady_clock::time_point began);

 private:
  struct PathMeter {
    std::mutex mutex;
    std::map<int, CounterMetric> by_status;
    std::unique_ptr<LatencyMetric> duration;
  };
  using Meters = std::map<std::string, PathMeter>;

  const std::span<const Route> routes_;
  MetricRegistry* const registry_;
  Meters by_path_;
  std::vector<Meters::iterator> by_route_;  // The last is for requests without one.
};

}  // namespace millrace::http
