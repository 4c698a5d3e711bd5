#include "server/grpc_node.h"

#include "base/testing/status_matchers.h"

namespace millrace::server {
namespace {

TEST(GrpcGate, ClosesAnOpenPortOnceAReloadAddsCredentials) {
  bool is_protected = false;
  const auto gate_at = [&](const char* address) {
    ServeOptions options;
    options.grpc.address = address;  // It is not bound.
    return MakeGrpcGate(options, [&] { return is_protected; });
  };
  const GrpcGate open = gate_at("0.0.0.0:10901");
  const GrpcGate local = gate_at("127.0.0.1:10901");
  EXPECT_OK(open());
  is_protected = true;
  EXPECT_THAT(open(), FailsWith(absl::StatusCode::kUnavailable, "--grpc.tls-client-ca-file"));
  EXPECT_OK(local());
}

}  // namespace
}  // namespace millrace::server
