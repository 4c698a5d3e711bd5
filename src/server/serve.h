#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "api/api.h"
#include "base/log.h"
#include "db/options.h"
#include "http/client/client.h"
#include "http/server/server.h"
#include "notifier/settings.h"
#include "peers/options.h"
#include "rules/options.h"
#include "rules/spec.h"
#include "thanos/grpc_server.h"

namespace millrace::server {

struct ServeOptions {
  http::ServerOptions server;
  api::ApiOptions api;
  db::DbOptions db;
  db::ResyncOptions resync;
  peers::PeerOptions peers;
  std::vector<std::string> peer_urls;  // --peer.url
  http::ClientOptions peer_client;
  tenancy::TenantRules tenant_rules;
  notifier::Settings alerting;
  rules::Options rules;
  std::vector<rules::GroupSpec> rule_groups;
  rules::Globals rule_globals;
  thanos::GrpcServerOptions grpc;
  bool allow_open_grpc = false;       // --grpc.allow-unauthenticated
  std::string otlp_grpc_address;      // --otlp.grpc-listen-address
  Labels external_labels;             // --label
  uint64_t memory_limit_bytes = 0;    // --memory.limit
  uint64_t cores = 0;                 // --cpu.cores; 0 counts them.
  std::string config_file;            // --config.file
  std::string web_config_file;        // --web.config.file
  std::string arrow_dir;              // --arrow.path
  std::vector<std::string> features;  // --enable-feature
  std::string objstore_config_file;   // --objstore.config-file
  int64_t ship_interval_ms = 15'000;  // --objstore.ship-interval
  // --web.shutdown-timeout. Less than the 30 seconds that Kubernetes allows.
  int64_t shutdown_timeout_ms = 20'000;
  LogLevel log_level = LogLevel::kInfo;       // --log.level
  LogFormat log_format = LogFormat::kLogfmt;  // --log.format
};

// The wiring of `millrace serve`: builds the parts of the server, and runs until SIGTERM or SIGINT.
// The HTTP server starts before the database opens, so that health checks pass during a long WAL
// replay. The log shows the order:
//
//   listening    /-/healthy answers 200, and the routes that need data answer 503
//   ready        the WAL is replayed, and maintenance and gRPC have started
//   stopping     the requests in flight get --web.shutdown-timeout to finish
//   stopped      the parts were destroyed, in the reverse order of their construction
//
// Call it before any other thread starts. If the server cannot start, or stops with data that its
// bucket lacks, it logs the error and returns it.
absl::Status RunServe(ServeOptions options);

}  // namespace millrace::server
