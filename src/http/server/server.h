#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "base/metrics.h"
#include "base/status.h"
#include "http/server/route.h"

namespace millrace::http {

class WebPolicy;

struct ServerOptions {
  // --web.listen-address: host:port. No host means every interface, and port 0 any free port.
  std::string address = "127.0.0.1:9201";
  size_t threads = 1;
  // As NormalizeWebRoot() leaves them: empty, or with no slash at the end.
  std::string external_url;                 // --web.external-url
  std::string route_prefix;                 // --web.route-prefix
  std::vector<std::string> allowed_hosts;   // --web.allowed-host
  std::shared_ptr<const WebPolicy> policy;  // Null: plain HTTP for everyone.
  MetricRegistry* metrics = nullptr;

  // --web.max-connections. At the limit, a new connection evicts an idle or slow one.
  size_t max_connections = 4096;
  // The memory for TLS. Past it, a new connection evicts as above. Long headers get half as much.
  size_t connection_bytes = SIZE_MAX;
  // --web.max-bytes-in-flight: the bodies of all requests that have no reply yet.
  size_t max_bytes_in_flight = 256 << 20;

  int64_t header_timeout_ms = 10'000;  // --web.read-header-timeout: also for a TLS handshake.
  int64_t body_timeout_ms = 60'000;    // --web.read-timeout
  int64_t write_timeout_ms = 60'000;   // --web.write-timeout: the longest time without progress.
  // --web.idle-timeout. Longer than Prometheus's five minutes, so that the client closes first.
  int64_t idle_timeout_ms = 360'000;
};

// An HTTP/1.1 server with one event loop for each I/O thread. A connection stays on one thread,
// which parses its requests, authorizes them and calls their handlers. A handler must not block: it
// queues slow work, and whichever thread finishes that work sends the reply.
//
//   const Handler hello = [](const RequestView&, ResponseWriter& writer) {
//     writer.Reply(Response::Text(200, "hello"));
//   };
//   MR_ASSIGN(auto server, Server::Start(options, {{Permission::kRead, {"GET"}, "/", hello}}));
//
// Drain() is the graceful shutdown. The destructor cancels the requests that are still in flight,
// and waits for their handlers to end them.
class Server {
 public:
  static absl::StatusOr<std::unique_ptr<Server>> Start(ServerOptions options,
                                                       std::vector<Route> routes);
  virtual ~Server() = default;

  // host:port, as bound.
  virtual std::string address() const = 0;
  // The base URL that clients use, with no trailing slash.
  virtual std::string url() const = 0;

  // Applies to every later request, also on open connections. Any thread may call it. The new
  // policy must have TLS if and only if the old one has.
  virtual void SetPolicy(std::shared_ptr<const WebPolicy> policy) = 0;

  // Stops accepting, and waits for the requests in flight. Returns false if time ran out first.
  virtual bool Drain(Deadline deadline) = 0;
};

}  // namespace millrace::http
