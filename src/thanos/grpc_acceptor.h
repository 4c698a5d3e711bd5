#pragma once

// Accepts the gRPC server's connections, since the library has no limit on their number.

#include <sys/types.h>

#include <atomic>
#include <functional>
#include <thread>
#include <vector>

#include "thanos/grpc_listener.h"

namespace millrace::thanos {

// At the limit, a new connection takes the place of the one that has been silent for longest. If
// none has been for a second, the new one is closed.
class GrpcAcceptor {
 public:
  struct Callbacks {
    std::function<void(int socket)> adopt;  // Takes the socket, and closes it in the end.
    std::function<void(std::string_view)> report;
  };

  GrpcAcceptor() = default;
  GrpcAcceptor(const GrpcAcceptor&) = delete;
  ~GrpcAcceptor() { Stop(); }

  // Returns the port.
  absl::StatusOr<int> Listen(const GrpcEndpoint& endpoint);
  // After Listen(). The callbacks run on a thread of its own.
  void Start(size_t max_connections, Callbacks callbacks);
  // Closes the port. No callback runs after it.
  void Stop();

 private:
  // Its owner may have closed it, and the number may then stand for another file.
  struct Adopted {
    int socket;
    ino_t inode;

    bool is_at(int descriptor) const;
  };

  void AcceptOne();
  bool MakeRoom();

  int listener_ = -1;
  size_t max_connections_ = 0;
  Callbacks callbacks_;
  std::vector<Adopted> adopted_;
  size_t next_sweep_ = 0;  // The size of `adopted_` at which closed sockets are looked for.
  std::atomic<bool> is_stopping_ = false;
  std::thread thread_;
};

}  // namespace millrace::thanos
