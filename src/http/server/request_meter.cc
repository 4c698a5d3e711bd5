#include "http/server/request_meter.h"

namespace millrace::http {

RequestMeter::RequestMeter(std::span<const Route> routes, MetricRegistry* registry)
    : routes_(routes), registry_(registry) {
  for (const Route& route : routes) by_route_.push_back(by_path_.try_emplace(route.path).first);
  by_route_.push_back(by_path_.try_emplace("other").first);
}

void RequestMeter::Count(const Route* route, int status,
                         std::chrono::steady_clock::time_point began) {
  auto& [path, meter] = *(route != nullptr ? by_route_[route - routes_.data()] : by_route_.back());
  const MutexLock lock(meter.mutex);
  if (meter.duration == nullptr) {
    meter.duration = std::make_unique<LatencyMetric>(
        registry_, MetricName{"millrace_http_request_duration_seconds",
                              "From the end of a request's headers to the end of its handling.",
                              {{"route", path}}});
  }
  meter.duration->ObserveSince(began);
  auto counter = meter.by_status.find(status);
  if (counter == meter.by_status.end()) {
    MetricName name = {"millrace_http_requests_total",
                       "HTTP requests that were answered.",
                       {{"code", std::to_string(status)}, {"route", path}}};
    counter = meter.by_status.try_emplace(status, registry_, std::move(name)).first;
  }
  counter->second.Add();
}

}  // namespace millrace::http
