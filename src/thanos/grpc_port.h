#pragma once

#include <memory>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "base/mutex.h"
#include "thanos/grpc_request.h"
#include "thanos/grpc_server.h"

namespace millrace::thanos {

class GrpcConnection;

// What the connections of a server share, and the epoll set in which its threads wait for them.
// Thread-safe. It calls no connection, so its lock is taken after theirs.
class GrpcPort {
 public:
  static absl::StatusOr<std::shared_ptr<GrpcPort>> Create(const GrpcServerOptions& options);

  explicit GrpcPort(const GrpcServerOptions& options);
  GrpcPort(const GrpcPort&) = delete;
  ~GrpcPort();

  const GrpcServerOptions& options() const { return options_; }
  GrpcIntake& intake() { return intake_; }

  // The socket stays silent until Watch(). Returns false if the kernel refuses it.
  bool Add(int socket, std::shared_ptr<GrpcConnection> connection);
  // Makes Next() return the connection once, when its socket can be written to, or else read.
  void Watch(int socket, bool for_output);
  // Call it before the socket is closed.
  void Remove(int socket);
  std::vector<std::shared_ptr<GrpcConnection>> connections() const;
  size_t connection_count() const;
  // Returns false if some are left at the deadline.
  bool AwaitNoConnection(RpcCall::Time deadline);

  // Blocks until a connection may have work. Returns null after Stop().
  std::shared_ptr<GrpcConnection> Next();
  void Stop();

  // Counts a call that is to be handled. Returns false if its message is too much beside the
  // others; it counts nonetheless.
  bool BeginCall(size_t message_bytes);
  // A call's message stops counting before its answer is sent, and the call itself after that.
  void Answer(size_t message_bytes);
  void EndCall();
  void AwaitNoCall();

 private:
  const GrpcServerOptions options_;
  GrpcIntake intake_;
  const int epoll_;
  const int stop_event_;

  mutable Mutex mutex_;
  CondVar emptied_;
  absl::flat_hash_map<int, std::shared_ptr<GrpcConnection>> by_socket_ ABSL_GUARDED_BY(mutex_);
  size_t calls_ ABSL_GUARDED_BY(mutex_) = 0;
  size_t bytes_in_flight_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace millrace::thanos
