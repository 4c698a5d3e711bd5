#pragma once

#include <memory>
#include <string>

#include "http/client/client.h"
#include "remote/read/read_handler.h"

namespace millrace::cli {

// Another server's remote-read route.
class RemoteReadClient {
 public:
  // The URL is the route's if its path ends in /read, and otherwise the server's. Returns
  // InvalidArgument for a bad one. Does not connect yet.
  static absl::StatusOr<RemoteReadClient> Create(http::ClientOptions options);

  // Asks for a selection, whose bytes reply() then gives. The error says what may help:
  // Unavailable, to wait; OutOfRange, a shorter range; any other, nothing.
  absl::StatusOr<remote::ReadForm> Ask(const Selector& selector, TimeRange range);
  ByteSource& reply() { return *reply_; }

 private:
  static absl::Status Rejection(http::ClientReply& head);

  http::HttpClient client_;
  std::unique_ptr<http::ClientReply> reply_;
  std::string target_;
  bool has_answered_ = false;
};

}  // namespace millrace::cli
