#pragma once

#include <algorithm>
#include <atomic>
#include <optional>
#include <utility>
#include <vector>

#include "base/log_limiter.h"
#include "base/memory_budget.h"
#include "base/work_queue.h"
#include "http/auth/authorizer.h"
#include "http/server/request_meter.h"
#include "http/server/server.h"

namespace millrace::http {

// What all the connections of a server share.
struct ServerState {
  ServerState(ServerOptions server_options, std::vector<Route> route_table)
      : options(std::move(server_options)), authorizer(options, std::move(route_table)) {}

  const ServerOptions options;
  Authorizer authorizer;
  RequestMeter meter{authorizer.routes(), options.metrics};
  MemoryBudget in_flight{options.max_bytes_in_flight, "--web.max-bytes-in-flight"};
  // Bounds the memory of long headers that are still arriving, before any credential can be
  // checked.
  MemoryBudget long_heads{std::min<size_t>(32 << 20, options.connection_bytes / 2), ""};
  // One thread, so that password guessing can never take more than one core.
  std::optional<WorkQueue> password_checks{std::in_place, "bcrypt", 1};
  std::atomic<bool> draining = false;
  LogLimiter rejection_log;
  LogLimiter handshake_log;
  LogLimiter eviction_log;

  std::atomic<int64_t> open_connections = 0;
  SampledMetric open_connections_metric{options.metrics,
                                        {"millrace_http_connections", "Open HTTP connections."},
                                        [this] { return open_connections.load(); }};
  CounterMetric accepted_connections{
      options.metrics, {"millrace_http_connections_total", "HTTP connections that were accepted."}};
  CounterMetric evicted_connections{
      options.metrics,
      {"millrace_http_connections_evicted_total",
       "Connections that were closed to stay within --web.max-connections or --memory.limit."}};
  CounterMetric stalled_connections{
      options.metrics,
      {"millrace_http_connections_timed_out_total",
       "Connections that were closed for stalling in a handshake, a request or a reply."}};
  CounterMetric failed_handshakes{options.metrics,
                                  {"millrace_http_tls_handshake_failures_total",
                                   "TLS handshakes that the server or the client refused."}};
};

}  // namespace millrace::http
