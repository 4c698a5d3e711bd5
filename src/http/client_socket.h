#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "storage/byte_stream.h"

namespace millrace {

// A client's TCP connection. Each call waits at most the timeout for progress. Errors are
// Unavailable.
class ClientSocket final : public ByteSource {
 public:
  static absl::StatusOr<std::unique_ptr<ClientSocket>> Connect(const std::string& host,
                                                               const std::string& port,
                                                               int64_t timeout_ms);
  ClientSocket(int socket, int64_t timeout_ms) : socket_(socket), timeout_ms_(timeout_ms) {}
  ClientSocket(const ClientSocket&) = delete;
  ClientSocket& operator=(const ClientSocket&) = delete;
  ~ClientSocket() override;

  // Returns false if the server spoke or closed before it had taken all of `bytes`.
  absl::StatusOr<bool> Send(std::string_view bytes);
  absl::StatusOr<size_t> Read(std::span<char> out) override;
  // Whether Read() would return at once.
  bool is_readable() const;

 private:
  // Returns those of poll()'s events that came.
  absl::StatusOr<int> Await(int events) const;

  const int socket_;
  const int64_t timeout_ms_;
};

}  // namespace millrace
