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

// Non-blocking I/O on a connected socket, through TLS if it has a session. One thread may receive
// while another sends. It does not own the socket.
class Channel {
 public:
  explicit Channel(int socket) : socket_(socket) {}

  int socket() const { return socket_; }
  TlsSession* tls() const { return tls_.get(); }
  void set_tls(std::unique_ptr<TlsSession> session) { tls_ = std::move(session); }

  // Returns 0 if nothing has arrived: wait for the socket then. Cancelled means that the peer
  // closed it.
  absl::StatusOr<size_t> Receive(std::span<char> out);

 private:
  const int socket_;
  std::unique_ptr<TlsSession> tls_;
};

// A few buffers that are sent with one system call. Without TLS they are not copied. All of them
// must reach the socket before the next Outgoing is created. With no buffers, it holds only TLS's
// own pending records.
class Outgoing {
 public:
  Outgoing(Channel& channel, std::initializer_list<std::string_view> texts);
  Outgoing(const Outgoing&) = delete;
  Outgoing& operator=(const Outgoing&) = delete;

  // Sends as much as the socket accepts without blocking. Returns false if the connection is
  // broken.
  bool SendSome();
  bool empty() const;
  // Returns the unsent bytes, already encrypted if there is TLS.
  std::string TakeRest();

 private:
  static constexpr size_t kMaxTexts = 4;

  const int socket_;
  std::array<std::string_view, kMaxTexts> texts_;
  std::string sealed_;  // With TLS, texts_[0] is the unsent end of this.
  bool broken_ = false;
};

}  // namespace millrace::http
