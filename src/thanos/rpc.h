#pragma once

// What a service sees of the gRPC server. Messages are plain bytes, and a status keeps its code.

#include <atomic>
#include <chrono>
#include <cstddef>
#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/status.h"

namespace millrace::thanos {

// The way back to the client of one call. For any thread, one at a time. It must be ended exactly
// once, by Reply() or Finish(), and may not be touched afterwards.
class RpcCall {
 public:
  using Time = std::chrono::steady_clock::time_point;

  virtual ~RpcCall() = default;

  // Sends the one message of a call that succeeded. Never blocks, so it is for short messages.
  virtual void Reply(std::string_view message) = 0;

  // Queues the next message of a stream. Blocks while the client is far behind, so it is not for an
  // I/O thread. After an error only Finish() may be called.
  virtual absl::Status Send(std::string_view message, Time deadline) = 0;
  // Blocks until the queue is empty.
  virtual absl::Status Flush(Time deadline) = 0;
  // An error drops what is still queued. Never blocks.
  virtual void Finish(const absl::Status& status) = 0;

  // Becomes true when the client leaves, its deadline passes, or the server stops waiting.
  virtual const std::atomic<bool>& cancelled() const = 0;
  // Its address, without a port.
  virtual std::string client() const = 0;
  // The request's metadata, valid until the call ends.
  virtual std::vector<std::pair<std::string_view, std::string_view>> headers() const = 0;
  // The PEM chain that the client presented, its own certificate first. Empty if it has none.
  virtual std::string client_certificates() const = 0;
};

// Valid while its handler runs.
struct RpcRequestView {
  std::string_view method;  // As in /thanos.Store/Series.
  std::string_view message;
  size_t thread = 0;  // The number of the I/O thread.
};

// Runs on an I/O thread, so it must not block. It may end the call later, from another thread.
using RpcHandler = std::function<void(const RpcRequestView&, RpcCall&)>;

}  // namespace millrace::thanos
