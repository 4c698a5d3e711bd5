#pragma once

// What gRPC adds to HTTP/2: a prefix before each message, and the values of a few headers.

#include <chrono>
#include <cstddef>
#include <list>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace millrace::thanos {

// One byte that says whether the message is compressed, and its length in four, the highest first.
inline constexpr size_t kGrpcPrefixBytes = 5;

// Reads grpc-timeout, as in "1500m". Returns nothing if it is malformed, or longer than a year.
std::optional<std::chrono::nanoseconds> ParseGrpcTimeout(std::string_view text);

// The value of grpc-message. A long text is cut, since clients refuse headers of more than 8 KiB.
std::string EncodeGrpcStatusText(std::string_view text);

// The messages that wait to be sent on one stream, each with its prefix.
class GrpcOutbox {
 public:
  // `message` is shorter than 4 GiB.
  void Add(std::string_view message);
  // Moves the next bytes to `out`, and returns how many.
  size_t Take(std::span<char> out);
  // Drops messages, but none that Take() has begun.
  void DropUnsent();

  size_t bytes() const { return bytes_; }

 private:
  std::list<std::string> parts_;  // Each has whole messages.
  size_t taken_ = 0;              // Of the first part.
  size_t bytes_ = 0;
};

}  // namespace millrace::thanos
