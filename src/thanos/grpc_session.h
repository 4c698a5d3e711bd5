#pragma once

// The server's side of gRPC over one HTTP/2 connection. Bytes go in and come out; it does no I/O,
// and takes no lock. nghttp2 does the framing, header compression and flow control.

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "thanos/grpc_request.h"

struct nghttp2_session;

namespace millrace::thanos {

class GrpcSession {
 public:
  using Time = RpcCall::Time;
  using Requests = std::vector<std::shared_ptr<GrpcRequest>>;

  // `intake` must outlive the session and its requests.
  explicit GrpcSession(GrpcIntake& intake);
  GrpcSession(const GrpcSession&) = delete;
  // Cancels the open calls.
  ~GrpcSession();

  // Returns the requests that are now whole; from then on it only cancels them. It answers the
  // calls that it refuses. After an error the connection must be closed.
  absl::StatusOr<Requests> Receive(std::string_view bytes);
  // Adds the next bytes for the client to `out`: a few frames, or none. Returns false if the
  // connection must be closed.
  bool Produce(std::string& out);

  // Whether the client has sent its opening.
  bool has_begun() const { return has_begun_; }
  // Whether all has been said, so that the connection can be closed.
  bool is_over() const;

  // These three do nothing for a call that is cancelled.
  void Queue(int32_t stream, std::string_view message);
  // Sends the status after the queued messages. An error drops those that have not begun.
  void End(int32_t stream, const absl::Status& status);
  // Cancels the call, with no regard to flow control.
  void Reset(int32_t stream);
  // Nothing for a call that is cancelled.
  std::optional<size_t> queued_bytes(int32_t stream) const;

  void Ping();
  // Tells the client to start no more calls, and takes those that it has sent before it knows. The
  // session is over once all have ended.
  void GoAway();
  // Cancels the calls that are past their deadline. If memory is short, it also ends those that
  // have waited for a second for the client to send the request, or to take the answer.
  void Expire(Time now, bool is_memory_short);

 private:
  struct Callbacks;

  enum class Phase : uint8_t { kArriving, kHandled, kEnded };

  struct Stream {
    std::shared_ptr<GrpcRequest> request;
    Phase phase = Phase::kArriving;
    Time waiting_since;  // Unless it is being handled.
    bool has_answered = false;
    GrpcOutbox outbox;
    absl::Status outcome;
  };

  Stream* Find(int32_t stream, Phase phase);
  void OnData(int32_t id, std::string_view bytes);
  void Forget(int32_t stream);
  void RefuseNewCalls();

  GrpcIntake& intake_;
  nghttp2_session* session_ = nullptr;
  absl::flat_hash_map<int32_t, Stream> streams_;
  Requests whole_;
  bool has_begun_ = false;
  std::optional<Time> refuses_calls_at_;  // Unless the client answers the ping of GoAway() first.
};

}  // namespace millrace::thanos
