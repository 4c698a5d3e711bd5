#include "thanos/grpc_acceptor.h"

#include <fcntl.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "base/text.h"
#include "thanos/grpc_sanitizer.h"

namespace millrace::thanos {
namespace {

void SetSocketOption(int socket, int level, int option, int value) {
  setsockopt(socket, level, option, &value, sizeof(value));
}

// Returns -1 and sets errno if it fails. `host` is numeric.
int ListenAt(const std::string& host, int port) {
  addrinfo* found = nullptr;
  const addrinfo hints = {.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  if (getaddrinfo(host.c_str(), Cat(port).c_str(), &hints, &found) != 0) {
    errno = EADDRNOTAVAIL;
    return -1;
  }
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(found, freeaddrinfo);
  const int listener = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (listener < 0) return -1;
  SetSocketOption(listener, SOL_SOCKET, SO_REUSEADDR, 1);
  if (found->ai_family == AF_INET6) SetSocketOption(listener, IPPROTO_IPV6, IPV6_V6ONLY, 0);
  if (bind(listener, found->ai_addr, found->ai_addrlen) == 0 && listen(listener, SOMAXCONN) == 0)
    return listener;
  const int error = errno;
  close(listener);
  errno = error;
  return -1;
}

// Zero for anything but a socket.
ino_t InodeOfSocket(int descriptor) {
  struct stat status = {};
  return fstat(descriptor, &status) == 0 && S_ISSOCK(status.st_mode) ? status.st_ino : 0;
}

uint32_t SilenceMs(int socket) {
  tcp_info info = {};
  socklen_t size = sizeof(info);
  getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &size);
  return info.tcpi_last_data_recv;
}

}  // namespace

bool GrpcAcceptor::Adopted::is_at(int descriptor) const {
  return InodeOfSocket(descriptor) == inode;
}

absl::StatusOr<int> GrpcAcceptor::Listen(const GrpcEndpoint& endpoint) {
  const std::string& host = endpoint.host;
  listener_ =
      ListenAt(host.starts_with('[') ? host.substr(1, host.size() - 2) : host, endpoint.port);
  if (listener_ < 0 && errno != EADDRINUSE && host == "[::]")
    listener_ = ListenAt("0.0.0.0", endpoint.port);
  sockaddr_in6 bound = {};  // The port has the same place for IPv4.
  socklen_t size = sizeof(bound);
  if (listener_ < 0 || getsockname(listener_, reinterpret_cast<sockaddr*>(&bound), &size) != 0)
    return absl::UnavailableError(std::generic_category().message(errno));
  return ntohs(bound.sin6_port);
}

void GrpcAcceptor::Start(size_t max_connections, Callbacks callbacks) {
  max_connections_ = max_connections;
  callbacks_ = std::move(callbacks);
  thread_ = std::thread([this] {
    pthread_setname_np(pthread_self(), "grpc-accept");
    while (!is_stopping_) AcceptOne();
  });
}

void GrpcAcceptor::Stop() {
  if (listener_ < 0) return;
  is_stopping_ = true;
  shutdown(listener_, SHUT_RDWR);  // Ends the wait in accept4().
  if (thread_.joinable()) thread_.join();
  close(std::exchange(listener_, -1));
}

void GrpcAcceptor::AcceptOne() {
  const int socket = accept4(listener_, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);
  if (socket < 0) {
    const int error = errno;
    if (is_stopping_ || error == EINTR || error == ECONNABORTED) return;
    callbacks_.report(Cat("cannot accept a connection: ", std::generic_category().message(error)));
    // The process is probably out of file descriptors. Retrying at once would spin.
    return std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
  if (!MakeRoom()) {
    close(socket);
    return;
  }
  SetSocketOption(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  adopted_.push_back({socket, InodeOfSocket(socket)});
  callbacks_.adopt(socket);
}

bool GrpcAcceptor::MakeRoom() {
  constexpr uint32_t kMinSilenceMs = 1000;
  if (adopted_.size() < std::min(next_sweep_, max_connections_)) return true;
  const InsideGrpc inside;  // The descriptors are the library's, and any may have been reused.
  std::erase_if(adopted_, [](const Adopted& one) { return !one.is_at(one.socket); });
  next_sweep_ = 2 * adopted_.size() + 16;
  if (adopted_.size() < max_connections_) return true;

  callbacks_.report(Cat("closing a connection to stay within ", max_connections_,
                        ", which --memory.limit and the limit on open files allow"));
  const auto victim = std::ranges::max_element(
      adopted_, {}, [](const Adopted& one) { return SilenceMs(one.socket); });
  if (SilenceMs(victim->socket) < kMinSilenceMs) return false;
  // A copy of the descriptor cannot become another file between the check and the shutdown.
  if (const int copy = fcntl(victim->socket, F_DUPFD_CLOEXEC, 0); copy >= 0) {
    if (victim->is_at(copy)) shutdown(copy, SHUT_RDWR);
    close(copy);
  } else if (errno != EBADF) {
    return false;
  }
  adopted_.erase(victim);
  return true;
}

}  // namespace millrace::thanos
