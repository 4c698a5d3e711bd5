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
  // The peer's address. Unlike the other views, it is valid until the response ends.
  std::string_view client;
  size_t thread = 0;  // The I/O thread that runs the handler, counted from 0.
  // Replaces `body` if the route streams it. Reads block. Valid until the response ends.
  ByteSource* streamed_body = nullptr;
  // Those that the request acts for, sorted; a write has at most one. Empty for the whole store.
  std::span<const std::string> tenants;

  // The first value of a header, whose name may be in any letter case; empty if it is absent.
  std::string_view header(std::string_view name) const;
};

class Response {
 public:
  explicit Response(int status) : status_(status) {}
  Response(int status, std::string_view content_type, std::string body);

  // Plain text that a browser will not sniff as another type. Ends with a newline.
  static Response Text(int status, std::string_view text);
  // 503 with Retry-After: the only rejection after which every remote-write client keeps its data.
  static Response TryAgain(std::string_view why);

  // Nothing is escaped, so neither the name nor the value may contain text from a client.
  void AddHeader(std::string_view name, std::string_view value);
  void AddHeader(std::string_view name, uint64_t value);

  // The same status and headers, but for the type. This response must have a type.
  Response WithBody(std::string_view content_type, std::string body) const;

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
