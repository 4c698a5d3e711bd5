#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>

#include "base/buffer.h"
#include "base/status.h"
#include "http/net/message.h"

namespace millrace::http {

// Parses one request after another, and keeps its memory between them.
class RequestParser {
 public:
  static constexpr size_t kMaxHeadBytes = 64 << 10;

  RequestParser();
  ~RequestParser();

  void Reset();

  // Parses the head (the request line and headers), or after it a chunked body, as far as `input`
  // goes. Returns the number of bytes consumed; the rest must be passed again. Stops at the end of
  // the head, and at the end of the request.
  absl::StatusOr<size_t> Parse(std::string_view input);

  bool has_head() const;
  size_t head_bytes() const;  // Used so far.

  // The calls below require has_head().
  bool is_http_1_1() const;
  bool keep_alive() const;
  bool chunked() const;
  uint64_t content_length() const;  // 0 for a chunked body.
  bool has_body() const;            // Whether the whole body is in body().
  RequestView request() const;

  // Parse() adds chunks to it. A body of known length needs no parsing: the caller reads it into
  // this buffer.
  ByteBuffer& body();

 private:
  struct Parts;
  class Message;
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace millrace::http
