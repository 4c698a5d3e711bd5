#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "base/byte_stream.h"

namespace millrace::http {

struct HeaderView {
  std::string_view name;
  std::string_view value;
};

// A whole request. Borrows from the connection, and is valid only while its handler runs.
struct RequestView {
  std::string_view method;
  std::string_view path;   // As sent, without the query.
  std::string_view query;  // As sent, without the question mark.
  std::span<const HeaderView> headers;
  std::string_view body;
  std::string_view client;  // The peer's address. This alone is valid until the exchange ends.
  size_t thread = 0;        // The I/O thread that runs the handler, counted from 0.
  // In place of `body` if the route streams it. Blocks, and is valid until the exchange ends.
  ByteSource* streamed_body = nullptr;

  // The first value of a header, whose name may be in any letter case; empty if it is absent.
  std::string_view header(std::string_view name) const;
};

class Response {
 public:
  explicit Response(int status) : status_(status) {}
  Response(int status, std::string_view content_type, std::string body);

  // Plain text that a browser will not take for anything else. Ends with a newline.
  static Response Text(int status, std::string_view text);
  // 503 with Retry-After: the only refusal after which every sender keeps its data.
  static Response TryAgain(std::string_view why);

  // Neither may hold text from a client.
  void AddHeader(std::string_view name, std::string_view value);
  void AddHeader(std::string_view name, uint64_t value);

  int status() const { return status_; }
  const std::string& header_lines() const { return header_lines_; }
  const std::string& body() const { return body_; }

 private:
  int status_;
  std::string header_lines_;
  std::string body_;
};

// Without any of `characters` at either end.
std::string_view TrimAny(std::string_view text, std::string_view characters);
// A Content-Type without its parameters.
std::string_view MediaType(std::string_view content_type);
// One parameter of a Content-Type, without quotes; empty if it is absent.
std::string_view MediaTypeParameter(std::string_view content_type, std::string_view name);

}  // namespace millrace::http
