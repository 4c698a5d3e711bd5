#pragma once

// Checks of where and how the gRPC server is to listen. The library takes nearly anything, and
// fails later or without a cause.

#include <string>
#include <string_view>

#include "thanos/grpc_server.h"

namespace millrace::thanos {

struct GrpcEndpoint {
  std::string host;  // Numeric; IPv6 in brackets.
  int port = 0;
  bool is_loopback = false;
};

// Reads host:port. A name stands for its first address, IPv4 if it has one.
absl::StatusOr<GrpcEndpoint> ResolveGrpcAddress(std::string_view address);

// An error names the flag.
absl::Status CheckGrpcTlsFiles(const GrpcTlsFiles& files);

}  // namespace millrace::thanos
