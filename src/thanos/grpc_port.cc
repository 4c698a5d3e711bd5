#include "thanos/grpc_port.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <utility>

namespace millrace::thanos {
namespace {

bool SetEpollEvents(int epoll, int operation, int descriptor, uint32_t events) {
  epoll_event event = {.events = events, .data = {.fd = descriptor}};
  return epoll_ctl(epoll, operation, descriptor, &event) == 0;
}

}  // namespace

absl::StatusOr<std::shared_ptr<GrpcPort>> GrpcPort::Create(const GrpcServerOptions& options) {
  auto port = std::make_shared<GrpcPort>(options);
  if (port->epoll_ < 0 || port->stop_event_ < 0 ||
      !SetEpollEvents(port->epoll_, EPOLL_CTL_ADD, port->stop_event_, EPOLLIN)) {
    return absl::UnavailableError(std::generic_category().message(errno));
  }
  return port;
}

GrpcPort::GrpcPort(const GrpcServerOptions& options)
    : options_(options),
      intake_(options.max_bytes_in_flight, options.encoding),
      epoll_(epoll_create1(EPOLL_CLOEXEC)),
      stop_event_(eventfd(0, EFD_CLOEXEC)) {}

GrpcPort::~GrpcPort() {
  if (epoll_ >= 0) close(epoll_);
  if (stop_event_ >= 0) close(stop_event_);
}

bool GrpcPort::Add(int socket, std::shared_ptr<GrpcConnection> connection) {
  const MutexLock lock(mutex_);
  if (!SetEpollEvents(epoll_, EPOLL_CTL_ADD, socket, EPOLLONESHOT)) return false;
  by_socket_[socket] = std::move(connection);
  return true;
}

void GrpcPort::Watch(int socket, bool for_output) {
  SetEpollEvents(epoll_, EPOLL_CTL_MOD, socket, EPOLLONESHOT | (for_output ? EPOLLOUT : EPOLLIN));
}

void GrpcPort::Remove(int socket) {
  const MutexLock lock(mutex_);
  SetEpollEvents(epoll_, EPOLL_CTL_DEL, socket, 0);
  by_socket_.erase(socket);
  if (by_socket_.empty()) emptied_.NotifyAll();
}

std::vector<std::shared_ptr<GrpcConnection>> GrpcPort::connections() const {
  const MutexLock lock(mutex_);
  std::vector<std::shared_ptr<GrpcConnection>> all;
  all.reserve(by_socket_.size());
  for (const auto& [socket, connection] : by_socket_) all.push_back(connection);
  return all;
}

size_t GrpcPort::connection_count() const {
  const MutexLock lock(mutex_);
  return by_socket_.size();
}

bool GrpcPort::AwaitNoConnection(RpcCall::Time deadline) {
  const MutexLock lock(mutex_);
  while (!by_socket_.empty() && emptied_.WaitUntil(mutex_, deadline)) {
  }
  return by_socket_.empty();
}

std::shared_ptr<GrpcConnection> GrpcPort::Next() {
  while (true) {
    // One at a time, so that other threads get the other events. The kernel wakes the thread that
    // began to wait last, so a light load stays in one thread's caches.
    epoll_event event = {};
    if (epoll_wait(epoll_, &event, 1, -1) != 1) continue;
    const int socket = event.data.fd;
    if (socket == stop_event_) return nullptr;
    // If the number now stands for a new connection, that one is served for nothing.
    const MutexLock lock(mutex_);
    if (const auto found = by_socket_.find(socket); found != by_socket_.end()) return found->second;
  }
}

void GrpcPort::Stop() { eventfd_write(stop_event_, 1); }

bool GrpcPort::BeginCall(size_t message_bytes) {
  const MutexLock lock(mutex_);
  ++calls_;
  bytes_in_flight_ += message_bytes;
  return bytes_in_flight_ == message_bytes || bytes_in_flight_ <= options_.max_bytes_in_flight;
}

void GrpcPort::Answer(size_t message_bytes) {
  const MutexLock lock(mutex_);
  bytes_in_flight_ -= message_bytes;
}

void GrpcPort::EndCall() {
  const MutexLock lock(mutex_);
  if (--calls_ == 0) emptied_.NotifyAll();
}

void GrpcPort::AwaitNoCall() {
  const MutexLock lock(mutex_);
  while (calls_ > 0) emptied_.Wait(mutex_);
}

}  // namespace millrace::thanos
