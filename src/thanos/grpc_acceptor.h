#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <string>
#include <string_view>
#include <thread>

#include "base/status.h"

namespace millrace::thanos {

struct GrpcEndpoint {
  std::string host;  // Numeric; IPv6 in brackets.
  int port = 0;
  bool is_loopback = false;
};

// Reads host:port. A name stands for its first address, IPv4 if it has one.
absl::StatusOr<GrpcEndpoint> ResolveGrpcAddress(std::string_view address);

// Accepts a port's connections on a thread of its own, which also keeps their time.
class GrpcAcceptor {
 public:
  static constexpr std::chrono::milliseconds kTick{250};

  struct Callbacks {
    // Takes the socket, which does not block. `client` is its address, without a port.
    std::function<void(int socket, std::string client)> adopt;
    std::function<void()> tick;
    std::function<void(std::string_view)> report;
  };

  GrpcAcceptor() = default;
  GrpcAcceptor(const GrpcAcceptor&) = delete;
  ~GrpcAcceptor() { Stop(); }

  // Returns the port.
  absl::StatusOr<int> Listen(const GrpcEndpoint& endpoint);
  // After Listen().
  void Start(Callbacks callbacks);
  // Closes the port. No callback runs after it.
  void Stop();

 private:
  void Run();
  void AcceptOne();

  int listener_ = -1;
  Callbacks callbacks_;
  std::atomic<bool> is_stopping_ = false;
  std::thread thread_;
};

}  // namespace millrace::thanos
