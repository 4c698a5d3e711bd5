#pragma once

#include <memory>

#include "http/net/tls_context.h"
#include "thanos/grpc_server.h"

namespace millrace::thanos {

// The TLS of a gRPC port, which follows its files or the web config. For one thread.
class GrpcTls {
 public:
  // `options` must outlive it.
  explicit GrpcTls(const GrpcServerOptions& options) : options_(options) {}

  // Takes up what has changed. After an error, which names the flag, context() stays as it was.
  absl::Status Refresh();
  // Null for a port without TLS.
  const std::shared_ptr<const http::TlsContext>& context() const { return context_; }

 private:
  const GrpcServerOptions& options_;
  std::shared_ptr<const http::TlsContext> context_;
};

}  // namespace millrace::thanos
