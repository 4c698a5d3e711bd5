#include "thanos/grpc_acceptor.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <memory>
#include <system_error>
#include <utility>

#include "base/text.h"
#include "base/text_scan.h"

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
  const int listener = socket(found->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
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

std::string HostOfClient(const sockaddr* address, socklen_t size) {
  constexpr std::string_view kMappedIpv4 = "::ffff:";
  std::array<char, NI_MAXHOST> text = {};
  getnameinfo(address, size, text.data(), text.size(), nullptr, 0, NI_NUMERICHOST);
  const std::string_view host = text.data();
  const bool is_mapped = host.starts_with(kMappedIpv4) && host.find('.') != std::string_view::npos;
  return std::string(host.substr(is_mapped ? kMappedIpv4.size() : 0));
}

}  // namespace

absl::StatusOr<GrpcEndpoint> ResolveGrpcAddress(std::string_view address) {
  const std::optional<ListenAddressView> parsed = ParseListenAddress(address);
  if (!parsed) return absl::InvalidArgumentError("an address is host:port, as in 127.0.0.1:10901");
  const auto [host, port] = *parsed;
  if (!host) return GrpcEndpoint{"[::]", port};

  addrinfo* found = nullptr;
  const addrinfo hints = {.ai_socktype = SOCK_STREAM};
  if (const int error = getaddrinfo(std::string(*host).c_str(), nullptr, &hints, &found))
    return absl::InvalidArgumentError(gai_strerror(error));
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(found, freeaddrinfo);
  const addrinfo* chosen = found;
  while (chosen != nullptr && chosen->ai_family != AF_INET) chosen = chosen->ai_next;
  if (chosen == nullptr) chosen = found;

  std::array<char, NI_MAXHOST> text = {};
  if (const int error = getnameinfo(chosen->ai_addr, chosen->ai_addrlen, text.data(), text.size(),
                                    nullptr, 0, NI_NUMERICHOST)) {
    return absl::InvalidArgumentError(gai_strerror(error));
  }
  const std::string numeric = text.data();
  return GrpcEndpoint{.host = chosen->ai_family == AF_INET ? numeric : Cat("[", numeric, "]"),
                      .port = port,
                      .is_loopback = numeric.starts_with("127.") || numeric == "::1"};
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

void GrpcAcceptor::Start(Callbacks callbacks) {
  callbacks_ = std::move(callbacks);
  thread_ = std::thread([this] { Run(); });
}

void GrpcAcceptor::Stop() {
  if (listener_ < 0) return;
  is_stopping_ = true;
  shutdown(listener_, SHUT_RDWR);  // Ends the wait in poll().
  if (thread_.joinable()) thread_.join();
  close(std::exchange(listener_, -1));
}

void GrpcAcceptor::Run() {
  using Clock = std::chrono::steady_clock;
  pthread_setname_np(pthread_self(), "grpc-accept");
  for (Clock::time_point next_tick = Clock::now(); !is_stopping_;) {
    const auto wait = std::chrono::ceil<std::chrono::milliseconds>(next_tick - Clock::now());
    pollfd waiting = {.fd = listener_, .events = POLLIN};
    if (wait.count() <= 0) {
      callbacks_.tick();
      next_tick = Clock::now() + kTick;
    } else if (poll(&waiting, 1, static_cast<int>(wait.count())) == 1) {
      AcceptOne();
    }
  }
}

void GrpcAcceptor::AcceptOne() {
  sockaddr_storage client = {};
  auto* const address = reinterpret_cast<sockaddr*>(&client);
  socklen_t size = sizeof(client);
  const int socket = accept4(listener_, address, &size, SOCK_NONBLOCK | SOCK_CLOEXEC);
  if (socket < 0) {
    const int error = errno;
    if (is_stopping_ || error == EINTR || error == EAGAIN || error == ECONNABORTED) return;
    callbacks_.report(Cat("cannot accept a connection: ", std::generic_category().message(error)));
    // The process is probably out of file descriptors. Retrying at once would spin.
    return std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
  SetSocketOption(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  callbacks_.adopt(socket, HostOfClient(address, size));
}

}  // namespace millrace::thanos
