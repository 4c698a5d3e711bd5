#pragma once

#include <array>
#include <cstddef>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "base/status.h"
#include "http/net/tls_session.h"

namespace millrace::http {

// The bytes of a connected socket, through TLS if it has a session. No call blocks. One thread may
// receive while another sends. It does not own the socket.
class Channel {
 public:
  explicit Channel(int socket) : socket_(socket) {}

  int socket() const { return socket_; }
  TlsSession* tls() const { return tls_.get(); }
  void set_tls(std::unique_ptr<TlsSession> session) { tls_ = std::move(session); }

  // Returns 0 if nothing has come yet: then wait for the socket. Cancelled is the orderly end.
  absl::StatusOr<size_t> Receive(std::span<char> out);

 private:
  const int socket_;
  std::unique_ptr<TlsSession> tls_;
};

// A few texts that go out together; without TLS they are not copied. All of them must reach the
// socket before the next ones are made. With no text, it holds what TLS itself has to send.
class Outgoing {
 public:
  Outgoing(Channel& channel, std::initializer_list<std::string_view> texts);
  Outgoing(const Outgoing&) = delete;
  Outgoing& operator=(const Outgoing&) = delete;

  // Removes what the socket takes at once. Returns false if the connection is broken.
  bool SendSome();
  bool empty() const;
  // What is left, as it must go to the socket.
  std::string TakeRest();

 private:
  static constexpr size_t kMaxTexts = 4;

  const int socket_;
  std::array<std::string_view, kMaxTexts> texts_;
  std::string sealed_;  // With TLS, the first text is the end of this.
  bool broken_ = false;
};

}  // namespace millrace::http
