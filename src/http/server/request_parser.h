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

  // Parses the head, or after it a chunked body, as far as `input` goes. Returns the bytes used;
  // the others must be offered again. It stops at the end of the head and of the request.
  absl::StatusOr<size_t> Parse(std::string_view input);

  bool has_head() const;
  size_t head_bytes() const;  // Used so far.

  // The calls below need the head.
  bool is_http_1_1() const;
  bool keep_alive() const;
  bool chunked() const;
  uint64_t content_length() const;  // 0 for a chunked body.
  bool has_body() const;            // Whether all of it is in body().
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
