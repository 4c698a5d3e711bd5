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

ClientSocket::~ClientSocket() { close(socket_); }

absl::StatusOr<bool> ClientSocket::Send(std::string_view bytes) {
  while (!bytes.empty()) {
    MR_ASSIGN(const int events, Await(POLLIN | POLLOUT));
    if (events != POLLOUT) return false;
    const ssize_t sent = send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EAGAIN && errno != EINTR) return false;
    if (sent > 0) bytes.remove_prefix(sent);
  }
  return true;
}

absl::StatusOr<size_t> ClientSocket::Read(std::span<char> out) {
  while (true) {
    const ssize_t size = recv(socket_, out.data(), out.size(), 0);
    if (size >= 0) return size;
    if (errno != EAGAIN && errno != EINTR) return SocketFault(errno);
    MR_TRY(Await(POLLIN).status());
  }
}

bool ClientSocket::is_readable() const {
  pollfd watched = {.fd = socket_, .events = POLLIN};
  return poll(&watched, 1, 0) != 0;
}

absl::StatusOr<int> ClientSocket::Await(int events) const {
  pollfd watched = {.fd = socket_, .events = static_cast<int16_t>(events)};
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
