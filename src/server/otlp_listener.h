#pragma once

#include <memory>

#include "config/web_config_file.h"
#include "server/serve.h"

namespace millrace::server {

// Serves OTLP's gRPC service, or returns null without --otlp.grpc-listen-address. A call is turned
// into a request to the HTTP route, so the two have the same TLS, credentials, tenants and limits.
// `web_config` may be null. It and `api` must outlive the result.
absl::StatusOr<std::unique_ptr<thanos::GrpcServer>> StartOtlpListener(
    const ServeOptions& options, api::Api& api, const config::WebConfigFile* web_config);

}  // namespace millrace::server
