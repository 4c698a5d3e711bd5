#pragma once

#include <memory>
#include <string>

#include "http/client/client.h"
#include "remote/read/read_handler.h"

namespace millrace::cli {

// Another server's remote-read route.
class RemoteReadClient {
 public:
  // If the URL's path ends in /read, it is used as it is. Otherwise /api/v1/read is appended.
  // Returns InvalidArgument for a bad URL. Does not connect yet.
  static absl::StatusOr<RemoteReadClient> Create(http::ClientOptions options);

  // Sends a read request, whose body reply() then returns. The error code says what may help:
  // waiting for Unavailable, a shorter range for OutOfRange, and nothing for any other.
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
