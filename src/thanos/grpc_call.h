#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "thanos/grpc_connection.h"
#include "thanos/rpc.h"

namespace millrace::thanos {

// A call from its whole request to its end, for which time it counts at its port.
class GrpcCall final : public RpcCall {
 public:
  GrpcCall(std::shared_ptr<GrpcConnection> connection, std::shared_ptr<GrpcRequest> request);
  GrpcCall(const GrpcCall&) = delete;
  ~GrpcCall() override;

  // Gives the call to the handler, unless it is cancelled or too much. It deletes itself at its
  // end.
  static void Run(std::unique_ptr<GrpcCall> call, const RpcHandler& handler, size_t thread);

  void Reply(std::string_view message) override;
  absl::Status Send(std::string_view message, Time deadline) override;
  absl::Status Flush(Time deadline) override;
  void Finish(const absl::Status& status) override;

  const std::atomic<bool>& cancelled() const override { return request_->cancelled(); }
  std::string client() const override { return connection_->client(); }
  std::vector<std::pair<std::string_view, std::string_view>> headers() const override {
    return request_->headers();
  }
  std::string client_certificates() const override { return connection_->client_certificates(); }

 private:
  const std::shared_ptr<GrpcConnection> connection_;  // It keeps the request's intake alive.
  const std::shared_ptr<GrpcRequest> request_;
  const size_t message_bytes_;
  const bool fits_;
};

}  // namespace millrace::thanos
