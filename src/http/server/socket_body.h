#pragma once

#include <chrono>
#include <cstdint>
#include <functional>

#include "base/buffer.h"
#include "base/byte_stream.h"
#include "http/net/channel.h"
#include "http/server/request_parser.h"

namespace millrace::http {

// Reads a request's body from the socket on the handler's thread, so that a body of any size needs
// little memory, and a slow reader slows the client down. Until the response ends, the connection
// does not touch the socket or `input`.
class SocketBody final : public ByteSource {
 public:
  // `parser` has parsed the headers, and `input` holds what was received after them. `completed` is
  // called once the whole body has been read, and `input` then holds only what follows the body.
  // `has_waiting` is Route::has_waiting.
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
  // The time spent waiting for the client, less a credit for each byte that it has sent.
  std::chrono::microseconds lag_{0};
  bool owes_continue_;
  uint64_t missing_;  // The unread bytes of a body of known length.
  size_t given_ = 0;  // How much of the decoded chunks Read() has returned.
};

}  // namespace millrace::http
