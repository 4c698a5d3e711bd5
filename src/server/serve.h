#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "api/api.h"
#include "base/log.h"
#include "db/options.h"
#include "http/server/server.h"
#include "thanos/grpc_server.h"

namespace millrace::server {

struct ServeOptions {
  http::ServerOptions server;
  api::ApiOptions api;
  db::DbOptions db;
  db::ResyncOptions resync;
  thanos::GrpcServerOptions grpc;
  bool allow_open_grpc = false;       // --grpc.allow-unauthenticated
  Labels external_labels;             // --label
  uint64_t memory_limit_bytes = 0;    // --memory.limit
  std::string config_file;            // --config.file
  std::string web_config_file;        // --web.config.file
  std::string arrow_dir;              // --arrow.path
  std::vector<std::string> features;  // --enable-feature
  // --web.shutdown-timeout. Less than the 30 seconds that Kubernetes allows.
  int64_t shutdown_timeout_ms = 20'000;
  LogLevel log_level = LogLevel::kInfo;       // --log.level
  LogFormat log_format = LogFormat::kLogfmt;  // --log.format
};

// Serves until SIGTERM or SIGINT. No other thread may have been started. Logs why it
// cannot start, and returns that.
absl::Status RunServe(ServeOptions options);

}  // namespace millrace::server
