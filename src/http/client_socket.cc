#include "http/client_socket.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <system_error>
#include <utility>

#include "base/text.h"

namespace millrace {
namespace {

absl::Status SocketFault(int error) {
  return absl::UnavailableError(std::generic_category().message(error));
}

}  // namespace

absl::StatusOr<std::unique_ptr<ClientSocket>> ClientSocket::Connect(const std::string& host,
                                                                    const std::string& port,
                                                                    int64_t timeout_ms) {
  const addrinfo hints = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), port.c_str(), &hints, &found); error != 0)
    return absl::UnavailableError(gai_strerror(error));
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, freeaddrinfo);

  int error = 0;
  for (const addrinfo* address = found; address != nullptr; address = address->ai_next) {
    const int socket = ::socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (socket < 0) {
      error = errno;
      continue;
    }
    auto connection = std::make_unique<ClientSocket>(socket, timeout_ms);
    error = connect(socket, address->ai_addr, address->ai_addrlen) == 0 ? 0 : errno;
    if (error == EINPROGRESS) {
      socklen_t size = sizeof(error);
      error = ETIMEDOUT;
      if (connection->Await(POLLOUT).ok()) getsockopt(socket, SOL_SOCKET, SO_ERROR, &error, &size);
    }
    if (error != 0) continue;
    const int on = 1;
    setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
    return connection;
  }
  return SocketFault(error);
}

ClientSocket::~ClientSocket() { close(channel_.socket()); }

absl::Status ClientSocket::StartTls(std::shared_ptr<const TlsContext> context,
                                    const std::string& server) {
  channel_.set_tls(TlsSession::Connect(std::move(context), channel_.socket(), server));
  while (true) {
    const absl::StatusOr<bool> done = channel_.tls()->Handshake();
    Outgoing flight(channel_, {});
    const absl::StatusOr<bool> sent = SendAll(flight, /*stops_for_input=*/false);
    if (absl::IsOutOfRange(done.status())) return absl::UnavailableError("the connection closed");
    MR_TRY(done.status());
    MR_TRY(sent.status());
    if (*done) return absl::OkStatus();
    MR_TRY(Await(POLLIN).status());
  }
}

absl::StatusOr<bool> ClientSocket::Send(std::string_view bytes) {
  constexpr size_t kSealedAtOnce = 1 << 20;
  for (size_t at = 0; at < bytes.size(); at += kSealedAtOnce) {
    Outgoing piece(channel_, {bytes.substr(at, kSealedAtOnce)});
    MR_ASSIGN(const bool sent, SendAll(piece, /*stops_for_input=*/true));
    if (!sent) return false;
  }
  return true;
}

absl::StatusOr<bool> ClientSocket::SendAll(Outgoing& bytes, bool stops_for_input) {
  do {
    MR_ASSIGN(const int events, Await(stops_for_input ? POLLIN | POLLOUT : POLLOUT));
    // What TLS sends for its own sake is no input.
    if (stops_for_input && events != POLLOUT && HasInput()) return false;
    if (!bytes.SendSome()) return false;
  } while (!bytes.empty());
  return true;
}

absl::StatusOr<size_t> ClientSocket::Read(std::span<char> out) {
  while (true) {
    absl::StatusOr<size_t> size = channel_.Receive(out);
    if (absl::IsOutOfRange(size.status())) return 0;
    if (!size.ok() || *size > 0) return size;
    MR_TRY(Await(POLLIN).status());
  }
}

absl::StatusOr<int> ClientSocket::Await(int events) const {
  pollfd watched = {.fd = channel_.socket(), .events = static_cast<int16_t>(events)};
  while (true) {
    const int ready = poll(&watched, 1, static_cast<int>(std::min<int64_t>(timeout_ms_, INT_MAX)));
    if (ready > 0) return watched.revents;
    if (ready == 0) {
      return absl::UnavailableError(
          Cat("the server was silent for ", FormatDuration(timeout_ms_), " (--timeout)"));
    }
    if (errno != EINTR) return SocketFault(errno);
  }
}

}  // namespace millrace
