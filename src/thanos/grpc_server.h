#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "thanos/rpc.h"

namespace millrace::http {
class TlsContext;
}  // namespace millrace::http

namespace millrace::thanos {

// PEM files, which are read again when they change. All empty means no TLS.
struct GrpcTlsFiles {
  std::string certificate;  // --grpc.tls-cert-file
  std::string key;          // --grpc.tls-key-file
  std::string client_ca;    // --grpc.tls-client-ca-file
};

struct GrpcServerOptions {
  // --grpc.listen-address: host:port. No host means every interface, and port 0 any free port.
  std::string address;
  std::string_view address_flag = "--grpc.listen-address";
  GrpcTlsFiles tls;
  // If set, it takes the place of `tls`, and is called for each handshake. Any client is then let
  // in, and the handler must judge RpcCall::client_certificates().
  std::function<std::shared_ptr<const http::TlsContext>()> web_tls;
  // The one compression that messages may have. They are handed on as they came.
  std::string_view encoding = "snappy";
  size_t threads = 1;
  // --grpc.max-bytes-in-flight: the messages of all calls that have no answer yet. Messages that
  // are still arriving may take up to four times as much.
  size_t max_bytes_in_flight = 256 << 20;
  // The memory for connections, which limits their number.
  size_t connection_bytes = SIZE_MAX;
  // --web.read-header-timeout: for TLS and the first bytes of HTTP/2.
  int64_t handshake_timeout_ms = 10'000;
  // Is told of trouble with connections, such as a failed handshake, on any thread.
  std::function<void(std::string_view)> report;
};

// Serves calls of one request message each. Destroying it cancels the calls that are open, and
// waits for their handlers to end them.
class GrpcServer {
 public:
  static absl::StatusOr<std::unique_ptr<GrpcServer>> Start(const GrpcServerOptions& options,
                                                           RpcHandler handler);
  virtual ~GrpcServer() = default;

  // host:port, as bound.
  virtual std::string address() const = 0;
  // Whether only this machine can reach it.
  virtual bool is_local() const = 0;

  // Stops accepting, lets open calls run until `deadline`, and cancels those that are left. It does
  // not wait that long for connections without a call.
  virtual void Drain(RpcCall::Time deadline) = 0;
};

}  // namespace millrace::thanos
