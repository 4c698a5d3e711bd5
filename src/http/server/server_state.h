#pragma once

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
  RequestMeter meter{authorizer.routes()};
  MemoryBudget in_flight{options.max_bytes_in_flight, "--web.max-bytes-in-flight"};
  // Long heads that are still arriving, which take memory before any credential is seen.
  MemoryBudget long_heads{32 << 20, ""};
  // One thread, so that guessing can never take more than one core.
  std::optional<WorkQueue> password_checks{std::in_place, "bcrypt", 1};
  std::atomic<bool> draining = false;
  LogLimiter rejection_log;
  LogLimiter handshake_log;
  LogLimiter crowd_log;
};

}  // namespace millrace::http
