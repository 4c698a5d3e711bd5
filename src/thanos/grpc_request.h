#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/buffer.h"
#include "base/memory_budget.h"
#include "thanos/grpc_wire.h"
#include "thanos/rpc.h"

namespace millrace::thanos {

// What the requests of one port may be, and the memory that they share. Thread-safe.
struct GrpcIntake {
  GrpcIntake(size_t max_bytes_in_flight, std::string_view accepted_encoding);

  const std::string encoding;  // Besides "identity".
  MemoryBudget memory;         // For open calls, and their messages until a handler has run.
  const size_t max_message_bytes;
  std::atomic<bool> was_short = false;  // Set when a call is refused for a lack of `memory`.
};

// The headers and the one message of a call, put together as they arrive. An error is the status
// with which to refuse the call. Nothing is added after one, or once it is whole.
class GrpcRequest {
 public:
  // `intake` must outlive it.
  GrpcRequest(GrpcIntake& intake, int32_t stream) : intake_(intake), stream_(stream) {}

  void AddHeader(std::string_view name, std::string_view value);
  absl::Status EndHeaders() const;
  // Ignores what follows the message.
  absl::Status AddData(std::string_view bytes);

  bool is_whole() const { return prefix_size_ == prefix_.size() && message_.size() == length_; }
  int32_t stream() const { return stream_; }
  // Whether its content type is gRPC's.
  bool is_grpc() const { return is_grpc_; }
  RpcCall::Time deadline() const { return deadline_; }
  std::string_view method() const { return method_; }
  std::vector<std::pair<std::string_view, std::string_view>> headers() const;
  std::string_view message() const { return message_.view(); }
  void FreeMessage();

  // For any thread.
  void Cancel() { cancelled_ = true; }
  const std::atomic<bool>& cancelled() const { return cancelled_; }

 private:
  absl::Status ReserveHeaders();
  absl::Status ReadPrefix();
  absl::Status Reserve(MemoryReservation& reservation, size_t bytes);

  GrpcIntake& intake_;
  const int32_t stream_;
  MemoryReservation own_memory_{&intake_.memory};
  MemoryReservation message_memory_{&intake_.memory};

  size_t header_bytes_ = 0;
  absl::Status header_status_;  // After an error, no header is kept.
  std::string header_lines_;    // Each name and each value ends in a line feed.
  std::string method_;
  std::string other_encoding_;  // One that the port does not take.
  bool is_grpc_ = false;
  RpcCall::Time deadline_ = RpcCall::Time::max();

  std::array<char, kGrpcPrefixBytes> prefix_ = {};
  size_t prefix_size_ = 0;
  size_t length_ = 0;
  ByteBuffer message_;
  std::atomic<bool> cancelled_ = false;
};

}  // namespace millrace::thanos
