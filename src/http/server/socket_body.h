#pragma once

#include <chrono>
#include <cstdint>
#include <functional>

#include "base/buffer.h"
#include "base/byte_stream.h"
#include "http/net/channel.h"
#include "http/server/request_parser.h"

namespace millrace::http {

// Reads a request's body from the socket on whichever thread has the exchange, so that a body of
// any size takes no memory, and a slow reader slows the client down. During the exchange the
// connection leaves the socket and `input` alone.
class SocketBody final : public ByteSource {
 public:
  // `parser` has the head, and `input` what was received after it. `completed` is called once the
  // whole body has been read, and then `input` holds only what follows it. `has_waiting` is that of
  // the Route.
  SocketBody(Channel& channel, std::chrono::milliseconds timeout,
             std::unique_ptr<RequestParser> parser, ByteBuffer& input,
             std::function<void()> completed, std::function<bool()> has_waiting);

  absl::StatusOr<size_t> Read(std::span<char> out) override;

 private:
  absl::StatusOr<size_t> ReadChunked(std::span<char> out);
  absl::StatusOr<size_t> ReadCounted(std::span<char> out);
  absl::StatusOr<size_t> Receive(std::span<char> out);
  absl::Status AwaitInput();

  Channel& channel_;
  const std::chrono::milliseconds timeout_;
  const std::unique_ptr<RequestParser> parser_;
  ByteBuffer& input_;
  const std::function<void()> completed_;
  const std::function<bool()> has_waiting_;
  // The time spent waiting for the client that its bytes have not made up for.
  std::chrono::microseconds lag_{0};
  bool owes_continue_;
  uint64_t missing_;  // Of a body of known length.
  size_t given_ = 0;  // Of the parser's decoded chunks.
};

}  // namespace millrace::http
