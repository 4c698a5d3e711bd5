#include "thanos/grpc_call.h"

namespace millrace::thanos {

GrpcCall::GrpcCall(std::shared_ptr<GrpcConnection> connection, std::shared_ptr<GrpcRequest> request)
    : connection_(std::move(connection)),
      request_(std::move(request)),
      message_bytes_(request_->message().size()),
      fits_(connection_->port().BeginCall(message_bytes_)) {}

GrpcCall::~GrpcCall() { connection_->port().EndCall(); }

void GrpcCall::Run(std::unique_ptr<GrpcCall> call, const RpcHandler& handler, size_t thread) {
  const std::shared_ptr<GrpcRequest> request = call->request_;  // The call may end in the handler.
  if (!call->fits_ || request->cancelled()) {
    call.release()->Finish(
        absl::UnavailableError("too much is in flight (--grpc.max-bytes-in-flight)"));
  } else {
    handler({request->method(), request->message(), thread}, *call.release());
  }
  request->FreeMessage();
}

void GrpcCall::Reply(std::string_view message) {
  const std::unique_ptr<GrpcCall> self(this);
  connection_->port().Answer(message_bytes_);
  connection_->Reply(request_->stream(), message);
}

void GrpcCall::Finish(const absl::Status& status) {
  const std::unique_ptr<GrpcCall> self(this);
  connection_->port().Answer(message_bytes_);
  connection_->Finish(request_->stream(), status);
}

absl::Status GrpcCall::Send(std::string_view message, Time deadline) {
  return connection_->Send(request_->stream(), message, deadline);
}

absl::Status GrpcCall::Flush(Time deadline) {
  return connection_->Flush(request_->stream(), deadline);
}

}  // namespace millrace::thanos
