#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "base/byte_stream.h"
#include "http/channel.h"

namespace millrace {

class TlsContext;

// A client's TCP connection. Each call waits at most the timeout for progress. Errors are
// Unavailable, or PermissionDenied if TLS fails.
class ClientSocket final : public ByteSource {
 public:
  static absl::StatusOr<std::unique_ptr<ClientSocket>> Connect(const std::string& host,
                                                               const std::string& port,
                                                               int64_t timeout_ms);
  ClientSocket(int socket, int64_t timeout_ms) : channel_(socket), timeout_ms_(timeout_ms) {}
  ClientSocket(const ClientSocket&) = delete;
  ClientSocket& operator=(const ClientSocket&) = delete;
  ~ClientSocket() override;

  // Before any other call. `server` is the name that the server's certificate must have.
  absl::Status StartTls(std::shared_ptr<const TlsContext> context, const std::string& server);

  // Returns false if the server spoke or closed before it had taken all of `bytes`.
  absl::StatusOr<bool> Send(std::string_view bytes);
  absl::StatusOr<size_t> Read(std::span<char> out) override;
  // Whether Read() would return at once.
  bool HasInput() { return channel_.HasInput(); }

 private:
  absl::StatusOr<bool> SendAll(Outgoing& bytes, bool stops_for_input);
  // Returns those of poll()'s events that came.
  absl::StatusOr<int> Await(int events) const;

  Channel channel_;
  const int64_t timeout_ms_;
};

}  // namespace millrace
